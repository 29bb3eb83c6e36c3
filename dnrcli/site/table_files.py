"""Parquet files of a site's tables. They are written often, so the compression is a fast one."""

from pathlib import Path

import polars as pl


def write_table(table: pl.DataFrame, path: Path) -> None:
    with path.open("wb") as file:
        table.write_parquet(file, compression="lz4")


def read_table(path: Path) -> pl.DataFrame:
    return pl.read_parquet(path, glob=False)  # polars would take a folder named "a[1]" for a pattern
