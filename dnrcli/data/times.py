"""Times as people and programs write them."""

from collections.abc import Callable

import polars as pl

from dnrcli.errors import InputError

MIND_FORMAT = "%m/%d/%Y %I:%M:%S %p"
_CLOCKS = (" %H:%M:%S%.f", " %I:%M:%S %p", " %H:%M", " %I:%M %p", " %H:%M:%S%.f%#z", " %H:%M%#z", "")
_PLAIN_DATES = ("%Y-%m-%d", "%d %B %Y", "%B %d %Y", "%d-%B-%Y")
_MONTH_FIRST, _DAY_FIRST = ("%m-%d-%Y",), ("%d-%m-%Y",)
_EMPTY = pl.Datetime("us")

Complaint = Callable[[int, str], InputError]
"""Makes the error for a row, given the cause."""


def parse_times(values: pl.Series, complain: Complaint, month_first: bool = False) -> pl.Series:
    """UTC times without a zone; null for empty values.

    Dates such as 01/02/2024 take the order that other dates of the column prove. Without proof they
    are refused, unless `month_first` says that the format fixes their order.
    """
    if isinstance(values.dtype, pl.Datetime) or values.dtype == pl.Date:
        return values.cast(pl.Datetime("us", "UTC")).dt.replace_time_zone(None)
    text = values.cast(pl.String).str.strip_chars().replace("", None)
    times = _parse(text, MIND_FORMAT) if month_first else _from_numbers(text)
    if _missing(times, text).any() or (month_first and (times.dt.year() < 1000).any()):
        tidy = _tidy(text)
        times = _fill(_from_numbers(text), tidy, _PLAIN_DATES)
        by_month, by_day = (_fill(times, tidy, order) for order in (_MONTH_FIRST, _DAY_FIRST))
        dotted = text.str.contains(r"^\d\d?\.\d\d?\.").any()
        if by_month.null_count() != by_day.null_count():
            times = min(by_month, by_day, key=pl.Series.null_count)
        elif dotted or month_first:
            times = by_day if dotted else by_month
        else:
            times = by_month
            for row in by_month.ne_missing(by_day).arg_true().head(1):
                raise complain(
                    row, f"{text[row]!r} could be day first or month first. Write times as 2024-01-31 09:30."
                )
    for row in _missing(times, text).arg_true().head(1):
        raise complain(row, f"{text[row][:40]!r} is not a time. Write 2024-01-31 09:30:00, or Unix seconds.")
    return times


def seconds(times: pl.Series) -> pl.Series:
    return times.dt.epoch("s")


def _missing(times: pl.Series, text: pl.Series) -> pl.Series:
    return times.is_null() & text.is_not_null()


def _parse(text: pl.Series, pattern: str) -> pl.Series:
    return text.str.to_datetime(pattern, time_unit="us", strict=False).dt.replace_time_zone(None).cast(_EMPTY)


def _from_numbers(text: pl.Series) -> pl.Series:
    """Unix seconds or milliseconds from 1973 to 2286. A number that a spreadsheet rounded, 1.39E+09, is none."""
    number = pl.when(pl.lit(text).str.contains(r"^\d+([.,]\d+)?$")).then(
        pl.lit(text).str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    )
    micro = pl.when(number.is_between(1e8, 1e10)).then(number * 1e6).when(number.is_between(1e11, 1e13))
    return pl.select(micro.then(number * 1e3).cast(pl.Int64).cast(_EMPTY)).to_series()


def _tidy(text: pl.Series) -> pl.Series:
    """Bring the many spellings of one order of fields to one."""
    for pattern, replacement in (
        (r"^(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+", ""),
        (r"^(\d{4})(\d\d)(\d\d)$", "$1-$2-$3"),
        (r"^(\d+)[/.年](\d+)[/.月](\d+)日?", "$1-$2-$3"),
        (r"^(\d\d?-(?:\d\d?|[A-Za-z]+))-(\d\d)\b", "$1-20$2"),
        (r"(\d)(?:st|nd|rd|th)\b", "$1"),
        (r"(\d)T(\d)", "$1 $2"),
        (r"\s*(?:Z|UTC|GMT)$", ""),
        (r"[,\s]+", " "),
    ):
        text = text.str.replace_all(pattern, replacement)
    return text


def _fill(times: pl.Series, text: pl.Series, dates: tuple[str, ...]) -> pl.Series:
    times = times.clone()
    for pattern in (date + clock for date in dates for clock in _CLOCKS):
        rows = _missing(times, text).arg_true()
        if rows.is_empty():
            break
        parsed = _parse(text.gather(rows), pattern)
        times.scatter(rows, parsed.set(parsed.dt.year() < 1000, None))
    return times
