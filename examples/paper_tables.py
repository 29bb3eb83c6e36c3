"""Tables I, II and III of DNR's paper as Markdown, with the published figures in brackets beside ours.

    python examples/paper_tables.py MINDlarge_train.zip MINDlarge_dev.zip --vectors glove.840B.300d.zip -o paper

Finished runs are kept in the output folder, so the same command continues after an interrupt.
"""

from pathlib import Path
from typing import Annotated, Any

import typer

from dnrcli import progress
from dnrcli.cli.console import Terminal
from dnrcli.cli.options import Output, Settings, Vectors, pairs
from dnrcli.evaluation.metrics import DEFAULT
from dnrcli.reports.metrics import label
from dnrcli.reports.table import Table, to_markdown
from dnrcli.workflows.build import build_dataset
from dnrcli.workflows.compare import compare

COUNTS = ("logs", "train", "valid", "test", "users", "news")
PUBLISHED_COUNTS = {
    "national-politics": (40547, 23313, 7425, 9809, 17015, 25968),
    "crime": (13030, 6087, 2979, 3964, 6600, 13204),
    "international-affair": (7339, 4066, 1169, 2104, 3609, 10959),
}
PUBLISHED = {  # AUC, MRR, nDCG@5 and nDCG@10, for each domain in the order above
    "dkn": ((0.6906, 0.3063, 0.3260, 0.3797), (0.6722, 0.2582, 0.2767, 0.3342), (0.5874, 0.2029, 0.2015, 0.2626)),
    "npa": ((0.7372, 0.2955, 0.3126, 0.3661), (0.7349, 0.2468, 0.2677, 0.3235), (0.6984, 0.2143, 0.2115, 0.2719)),
    "lstur": ((0.7448, 0.2952, 0.3152, 0.3674), (0.7324, 0.2514, 0.2684, 0.3275), (0.6922, 0.2166, 0.2153, 0.2714)),
    "mvl": ((0.7333, 0.2904, 0.3055, 0.3597), (0.7245, 0.2371, 0.2520, 0.3108), (0.7008, 0.2152, 0.2126, 0.2720)),
    "fim": ((0.7345, 0.2896, 0.3077, 0.3608), (0.7394, 0.2599, 0.2763, 0.3365), (0.6951, 0.2124, 0.2090, 0.2667)),
    "dnr": ((0.7504, 0.3162, 0.3350, 0.3874), (0.7393, 0.2704, 0.2921, 0.3473), (0.7169, 0.2321, 0.2345, 0.2898)),
    "dnr-no-sp": ((0.7417, 0.3097, 0.3271, 0.3782), (0.7378, 0.2565, 0.2756, 0.3330), (0.7144, 0.2341, 0.2349, 0.2883)),
}


def results_table(title: str, rows: list[dict[str, Any]]) -> Table:
    def cells(row: dict[str, Any]) -> list[str]:
        published = PUBLISHED[row["name"]][list(PUBLISHED_COUNTS).index(row["dataset"])]
        marks = ["†" if (p := row.get(f"{metric}_p")) is not None and p < 0.05 else "" for metric in DEFAULT]
        return [f"{row[m]:.4f}{mark} ({theirs:.4f})" for m, mark, theirs in zip(DEFAULT, marks, published, strict=True)]

    body = [[row["dataset"], row["name"], *cells(row)] for row in rows]
    caption = "† is worse than the domain's best model at p < 0.05."
    return Table(["Domain", "Model", *map(label, DEFAULT)], body, title, caption, text_column_count=2)


def main(
    sources: list[Path],
    output: Output,
    vectors: Vectors = None,
    seeds: int = 3,
    models: Annotated[str, typer.Option(help="Leave out fim to save most of the time.")] = ",".join(PUBLISHED),
    settings: Settings = None,
) -> None:
    progress.reporter = Terminal()
    sizes = []
    for domain, published in PUBLISHED_COUNTS.items():
        counts = build_dataset(sources, output / domain, domain).artifact.manifest["counts"]
        sizes.append([domain, *(f"{counts[key]:,} ({n:,})" for key, n in zip(COUNTS, published, strict=True))])
    datasets, chosen = [output / domain for domain in PUBLISHED_COUNTS], {"preset": "paper", **pairs(settings)}
    rows = compare(datasets, output / "comparison", models.split(","), seeds, settings=chosen, vectors=vectors)
    tables = [
        Table(["Domain", *map(str.title, COUNTS)], sizes, "Table I: datasets"),
        results_table("Table II: DNR and the baselines", [row for row in rows if row["name"] != "dnr-no-sp"]),
        results_table("Table III: without specific preference", [row for row in rows if "dnr" in row["name"]]),
    ]
    print("\n".join(map(to_markdown, tables)))


if __name__ == "__main__":
    typer.run(main)
