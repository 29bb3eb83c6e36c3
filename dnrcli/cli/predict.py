from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from dnrcli.cli.options import PROTOCOL_HELP, OtherDataset, Protocol, Split, given_or_piped


def predict(
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The file to write.")],
    model: Annotated[Path | None, Argument(metavar="MODEL", help="Read from stdin if left out.")] = None,
    dataset: OtherDataset = None,
    split: Annotated[Split | None, Option(help="By default test; for mind, unlabelled if there is one.")] = None,
    protocol: Annotated[Protocol, Option(help=PROTOCOL_HELP)] = "frozen",
    style: Annotated[
        Literal["parquet", "mind"] | None,
        Option("--format", help="mind is prediction.txt, zipped if FILE ends in .zip; the default for .txt and .zip."),
    ] = None,
) -> None:
    """Write a model's score for every candidate of a split."""
    model = given_or_piped(model, "MODEL")
    from dnrcli.workflows import score

    submission = style == "mind" if style else output.suffix.lower() in (".txt", ".zip")
    print(score.predict(model, output, dataset, split, protocol, submission))
