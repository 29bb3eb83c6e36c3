"""The log of `dnr serve`, and its `--state` folder, as format 2 stored them. Format 1 had no service."""

from typing import Any

from dnrcli.core.clock import NEVER

Record = dict[str, Any]  # one entry of a log, parsed from JSON

# The fields of an article's row in the news table.
_ROW_KEYS = ("title", "category", "subcategory", "abstract", "body", "url", "tags", "images", "published")


def upgraded_records(record: Record) -> list[Record]:
    """A record of any format, as one or two of today's records.

    Format 2 did not store the site's clock, which is the time of its newest event. It also had a single record for an
    article's row in the news table and for its eligibility, which says whether the article may be listed.
    """
    is_in_todays_form = "clock" in record
    if is_in_todays_form:
        return [record]
    record = record | {"clock": NEVER}  # a time before all real times
    if record["type"] == "forget":  # the erasure of a reader
        defaults = {"until": NEVER}  # an erasure stores the site's clock under this key
        return [defaults | record]
    if record["type"] == "article" and "eligible" in record:
        return _split_article(record)
    return [record]


def _split_article(record: Record) -> list[Record]:
    """A record for the article's eligibility and, if it has any fields, a second record for its row.

    In the other order, a withdrawn article could be listed between the two records.
    """
    eligibility = {key: record[key] for key in ("type", "news_id", "eligible", "clock")}
    if not any(key in record for key in _ROW_KEYS):
        return [eligibility]
    row = {key: value for key, value in record.items() if key != "eligible"}
    return [eligibility, row]


def folder_may_have_followed_redis(has_progress_file: bool, redis_has_entries: bool) -> bool:
    """Whether to assume that a folder already followed the Redis log that it is now started with.

    Today a folder has a progress file, which says which log its service reads. Format 2 wrote no such file. It also
    left the SQLite log in the folder after a change to Redis. If this returns True, the caller must take that SQLite
    file for a leftover, and must not move its entries into Redis.
    """
    return not has_progress_file and redis_has_entries
