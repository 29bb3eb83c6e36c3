"""A site's state as files. Only the same code and model read them back, so their form may change freely."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from dnrcli.core.catalogue import Catalogue
from dnrcli.core.ids import Ids
from dnrcli.core.session import Snapshot
from dnrcli.site.events import Fields
from dnrcli.site.rows import Rows
from dnrcli.site.site import Site, SiteConfig, SiteKind
from dnrcli.site.waiting import WaitingClicks


def save_site(site: Site, folder: Path) -> None:
    tables = {
        "news": site.catalogue.news,
        "topics": site.catalogue.topics.names.to_frame("name"),
        "readers": site.catalogue.readers.names.to_frame("user_id"),
        "rows": site.rows.table,
        "waiting": site.waiting.table(),
    }
    for name, table in tables.items():
        with (folder / f"{name}.parquet").open("wb") as file:
            table.write_parquet(file, compression="lz4")
    facts = {"start": site.start, "days": site.days, "withdrawn": sorted(site.withdrawn), "merged": site.merged}
    (folder / "facts.json").write_text(json.dumps(facts), encoding="utf-8")
    with (folder / "changed-rows.jsonl").open("w", encoding="utf-8") as lines:
        lines.writelines(
            json.dumps([name, fields, site.rows.links.get(name, [])]) + "\n"
            for name, fields in site.rows.changed.items()
        )
    parts = {"record": site.record.snapshot(), "pool": site.pool.snapshot(), "readers": {"has_events": site.has_events}}
    for part, arrays in (parts | {name: session.snapshot() for name, session in site.sessions.items()}).items():
        save_arrays(arrays, folder, part)


def load_site(folder: Path, config: SiteConfig, kind: SiteKind) -> Site:
    def table(name: str) -> pl.DataFrame:
        return pl.read_parquet(folder / f"{name}.parquet", glob=False)

    facts = site_facts(folder)
    readers = Ids(table("readers").to_series())
    catalogue = Catalogue(table("news"), readers, kind.domain, topics=Ids(table("topics").to_series()))
    rows = Rows(table("rows"))
    for news_id, fields, links in changed_rows(folder):
        rows.changed[news_id] = fields
        rows.links[news_id] = links
    site = Site(config, kind, catalogue, rows, facts["start"], set(facts["withdrawn"]))
    site.days = facts["days"]
    site.merged = facts["merged"]
    site.waiting = WaitingClicks(table("waiting"))
    site.has_events = load_arrays(folder, "readers")["has_events"]
    site.record.restore(load_arrays(folder, "record"))
    site.pool.restore(load_arrays(folder, "pool"))
    for name, session in site.sessions.items():
        session.restore(load_arrays(folder, name))
    return site


def changed_rows(folder: Path) -> Iterator[tuple[str, Fields, list[str]]]:
    """Each id, its fields, and its links. They are parsed one by one, so that other threads can run in between."""
    with (folder / "changed-rows.jsonl").open(encoding="utf-8") as lines:
        yield from map(json.loads, lines)


def site_facts(folder: Path) -> dict[str, Any]:
    return json.loads((folder / "facts.json").read_bytes())


def save_arrays(arrays: Snapshot, folder: Path, part: str) -> None:
    """As NumPy's own files, which it reads without holding up other threads."""
    (folder / f"{part}-arrays.json").write_text(json.dumps(list(arrays)), encoding="utf-8")
    for number, array in enumerate(arrays.values()):
        np.save(folder / f"{part}-{number}.npy", array, allow_pickle=False)


def load_arrays(folder: Path, part: str) -> Snapshot:
    names = json.loads((folder / f"{part}-arrays.json").read_bytes())
    return {name: np.load(folder / f"{part}-{number}.npy", allow_pickle=False) for number, name in enumerate(names)}
