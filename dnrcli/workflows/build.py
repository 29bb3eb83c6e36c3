"""From MIND's files, or the user's own tables, to a dataset."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from dnrcli import artifacts, progress
from dnrcli.data import mind
from dnrcli.data.dataset import Dataset
from dnrcli.data.domains import Domain
from dnrcli.data.logs import Catalogue
from dnrcli.data.pools import Pools
from dnrcli.data.schema import SPLITS
from dnrcli.data.sources import Sources, gather
from dnrcli.data.splits import split_by_day
from dnrcli.data.writer import ListWriter
from dnrcli.errors import InputError, UsageError


def build_dataset(
    sources: Sequence[Path],
    output: Path,
    domain: str | None = None,
    test_days: int | None = None,
    valid_days: int = 1,
    pool_hours: float = 48,
) -> Dataset:
    if not 0 < pool_hours < 1e6:
        raise UsageError("--pool-hours must be above 0 and below 1,000,000.")
    with artifacts.write(output, "dataset") as draft:
        found = gather(sources, output)
        catalogue = Catalogue(found.articles())
        scope = Domain(domain, catalogue.described)
        test_days = scope.test_days if test_days is None else test_days
        writer = ListWriter(catalogue, scope)
        heads, clicks = _write_lists(found, writer, draft.folder / "lists.parquet", pool_hours)
        if writer.source_sizes and heads.is_empty():
            raise InputError(
                f"None of the {writer.source_sizes.total():,} logs has more than half of its history and a candidate "
                f"in the domain {domain!r}. Widen --domain."
            )
        heads = heads.with_columns(split_by_day(heads, writer.days, test_days, valid_days)).drop("labelled")
        tables = {"news": catalogue.news(), "impressions": heads, "clicks": clicks}
        if found.entity_vectors:
            tables["entities"] = pl.concat(found.entity_vectors).unique("id", keep="first", maintain_order=True)
        for name, table in tables.items():
            table.rechunk().write_parquet(draft.folder / f"{name}.parquet", compression="lz4")
        if missing := catalogue.missing.len():
            examples = ", ".join(catalogue.missing.head(3))
            progress.note(f"{missing:,} article ids have no news row ({examples}); they stay, without text.")
        draft.manifest = {
            "settings": {"domain": scope.name, "categories": scope.categories}
            | {"test_days": test_days, "valid_days": valid_days}
            | ({"pool_hours": pool_hours} if found.clicks else {}),
            "exposed": not found.clicks,
            "source_sizes": writer.source_sizes,
            "counts": {
                "logs": heads.height,
                **{split: int((heads["split"] == split).sum()) for split in SPLITS},
                "users": heads["user_id"].n_unique(),
                "news": int(writer.used.sum()),
                "articles": catalogue.described.height,
                "missing articles": missing,
                "clicks": clicks.height,
                **writer.counts,
            },
        }
    return Dataset.open(output)


def _write_lists(found: Sources, writer: ListWriter, path: Path, hours: float) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Write the impressions' lists. Gives their other columns, and every click."""
    if not sum(map(len, found.clicks)):
        files = found.behaviors.items()
        writer.write(path, (logs for name, file in files for logs in mind.read_behaviors(file, name, writer.catalogue)))
        for name, file in files:
            if not writer.source_sizes[name]:
                raise InputError(f"{file} holds no impressions.")
        heads = writer.heads()
        return heads, writer.clicks(heads).sort("time", maintain_order=True)
    given = pl.concat(found.clicks).with_columns(pl.col("time").dt.truncate("1s"))
    clicks = given.unique().sort("time", "user_id", "news_id")
    pools = Pools(clicks, writer.catalogue.numbers(clicks["news_id"]), hours)
    writer.write(path, pools.logs())
    writer.counts["repeated click rows"] = given.height - clicks.height
    writer.counts.update({f"clicks without an impression: {why}": count for why, count in pools.skipped.items()})
    heads = writer.heads()
    made = pl.repeat(None, clicks.height, dtype=pl.Int64, eager=True)
    made.scatter(heads["source_id"].cast(pl.Int64) - 1, heads["impression_id"])
    return heads, clicks.with_columns(impression_id=made)
