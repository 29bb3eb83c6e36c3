from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from dnrcli.cli.options import (
    Device,
    Explore,
    KeepDays,
    OtherDataset,
    Protocol,
    Refresh,
    Sample,
    Split,
    WholePool,
    given_or_piped,
)
from dnrcli.errors import UsageError

_TEXT_TABLES = (".csv", ".tsv", ".json", ".jsonl")


def predict(
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The file to write.")],
    model: Annotated[Path | None, Argument(metavar="MODEL", help="Read from stdin if left out.")] = None,
    dataset: OtherDataset = None,
    split: Annotated[Split | None, Option(help="By default test; for ranks, unlabelled if there is one.")] = None,
    protocol: Protocol = None,
    refresh: Refresh = None,
    sample: Sample = None,
    top: Annotated[int, Option(min=1, metavar="K", help="On a pool: articles written for each click.")] = 100,
    pool: WholePool = False,
    keep_days: KeepDays = 60,
    explore: Explore = None,
    device: Device = "auto",
    style: Annotated[
        Literal["parquet", "mind", "ebnerd"] | None,
        Option(
            "--format",
            help="mind and ebnerd are those leaderboards' ranks, zipped if FILE ends in .zip. By default ranks "
            "for .txt and .zip.",
        ),
    ] = None,
) -> None:
    """Write a model's score for every candidate of a split, or for the top of each pool."""
    model = given_or_piped(model, "MODEL")
    from dnrcli.workflows import score

    # What to write. False means scores as Parquet. "mind" or "ebnerd" means ranks in that leaderboard's format.
    # True means ranks too, in the format of the leaderboard that the dataset belongs to.
    submission: bool | str
    if style is None:
        suffix = output.suffix.lower()
        if suffix in _TEXT_TABLES:
            raise UsageError(f"Scores are written as Parquet. Name a file such as {output.stem}.parquet.")
        submission = suffix in (".txt", ".zip")
    elif style == "parquet":
        submission = False
    else:
        submission = style
    written = score.predict(
        model,
        output,
        dataset=dataset,
        split=split,
        protocol=protocol,
        submission=submission,
        refresh=refresh,
        sample=sample,
        device=device,
        top=top,
        pool=pool,
        keep_days=keep_days,
        explore=explore,
    )
    print(written)
