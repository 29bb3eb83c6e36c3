"""Times as people and programs write them."""

from collections.abc import Callable
from datetime import date

import polars as pl

from dnrcli.datasets.tables.words import NO_VALUE
from dnrcli.errors import InputError, UsageError

MIND_FORMAT = "%m/%d/%Y %I:%M:%S %p"
_CLOCKS = (" %H:%M:%S%.f", " %I:%M:%S %p", " %H:%M", " %I:%M %p", " %H:%M:%S%.f%#z", " %H:%M%#z", "")
_PLAIN_DATES = ("%Y-%m-%d", "%d %B %Y", "%B %d %Y", "%d-%B-%Y")
_MONTH_FIRST = ("%m-%d-%Y",)
_DAY_FIRST = ("%d-%m-%Y",)
_SHORT_DATE = r"^\d\d[-/.]\d\d?[-/.]\d\d?(\D|$)"
_EMPTY = pl.Datetime("us")
_DIGITS_ONLY = {14: "%Y%m%d%H%M%S", 12: "%Y%m%d%H%M", 10: "%Y%m%d%H%M"}  # by length; the last gets 00 for its minutes
_UNIX_SECONDS = (10**8, 10**10)  # 1973 to 2286. Milli-, micro- and nanoseconds are told apart by their size.
_SHEET_DAYS = (30_000, 60_000)  # a spreadsheet's numbers for 1982 to 2064
_SHEET_DAY_OF_1970 = 25_569
_NO_DATE = (
    rf"{NO_VALUE}|^(?:nat|false|never|unknown|invalid date|-?infinity|0+(?:\.0+)?|-1|-62135596800(?:000)?)$"
    r"|^(?:000[01][-/.]0[01][-/.]0[01]|0?0[-/.]0?0[-/.]00|0?1[-/.]0?1[-/.]0001|9999-12-31)|\s-0001\s"
)
_ZERO_DAYS = [  # where the clocks of SQL Server, spreadsheets and Unix begin, in any zone
    date(1753, 1, 1),
    date(1899, 12, 30),
    date(1899, 12, 31),
    date(1900, 1, 1),
    date(1969, 12, 31),
    date(1970, 1, 1),
]
_USUAL_YEARS = (1971, 9998)

Complaint = Callable[[int, str], InputError]
"""Makes the error for a row, given the cause."""


def parse_cells(values: pl.Series, complain: Complaint) -> pl.Series:
    """A table's times. Null also for what tools write for no date, such as NULL, 0000-00-00 or 1970-01-01 00:00."""
    if not values.dtype.is_temporal():
        if values.dtype.is_nested() or values.dtype == pl.Binary:
            raise complain(0, f"the time is stored as {values.dtype}. Export it as text or as a timestamp.")
        values = values.cast(pl.String)
        if _are_unix_times(values):  # as in most large logs
            return parse_times(values, complain)
        values = values.str.strip_chars()
        placeholders = values.str.contains(_NO_DATE)
        if placeholders.any():
            values = values.set(placeholders.fill_null(False), None)
    times = parse_times(values, complain)
    first, last = _USUAL_YEARS
    ends = pl.select(pl.concat([pl.lit(times).min(), pl.lit(times).max()])).to_series()
    if ends.dt.year().is_between(first, last).all():
        return times
    on_the_hour = (times.dt.minute() % 30 == 0) & (times.dt.second() == 0)
    zero = (times.dt.date().is_in(_ZERO_DAYS) & on_the_hour) | ~times.dt.year().is_between(2, last)
    return times.set(zero.fill_null(False), None)


def _are_unix_times(text: pl.Series) -> bool:
    numbers = text.cast(pl.Int64, strict=False)
    return not numbers.has_nulls() and (numbers >= _UNIX_SECONDS[0]).all()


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
        times = _fill(_from_numbers(text) if month_first else times, tidy, _PLAIN_DATES)
        by_month, by_day = (_fill(times, tidy, order) for order in (_MONTH_FIRST, _DAY_FIRST))
        dotted = text.str.contains(r"^\d\d?\.\d\d?\.").any()
        if not month_first:
            _refuse_year_first(text, min(by_day, by_month, key=pl.Series.null_count), dotted, complain)
        if by_month.null_count() != by_day.null_count():
            times = min(by_month, by_day, key=pl.Series.null_count)
        elif dotted or month_first:
            times = by_day if dotted else by_month
        else:
            times = by_month
            unclear = by_month.ne_missing(by_day).arg_true()
            if len(unclear):
                cause = f"{text[unclear[0]]!r} could be day first or month first. Write times as 2024-01-31 09:30."
                raise complain(unclear[0], cause)
    unread = _missing(times, text).arg_true()
    if len(unread):
        raise complain(
            unread[0], f"{text[unread[0]][:40]!r} is not a time. Write 2024-01-31 09:30:00, or Unix seconds."
        )
    return times


def parse_time(text: str, option: str) -> int:
    """The Unix seconds of a time that was typed as an option."""
    times = parse_times(pl.Series([text.strip() or "nothing"]), lambda _, cause: UsageError(f"{option}: {cause}"))
    return times.dt.epoch("s").item()


def _refuse_year_first(text: pl.Series, year_last: pl.Series, dotted: bool, complain: Complaint) -> None:
    """24-03-01 may begin with its year. It does not if the dates would then lie further apart, or be impossible."""
    short = text.str.contains(_SHORT_DATE).arg_true()
    if short.is_empty():
        return
    dates = text.gather(short)
    year_first = _fill(pl.repeat(None, len(dates), dtype=_EMPTY, eager=True), _tidy("20" + dates), _PLAIN_DATES[:1])
    year_last = year_last.gather(short)
    if year_first.has_nulls() or year_first.equals(year_last):
        return
    if not year_last.has_nulls():
        spread = _days_spanned(year_first) - _days_spanned(year_last)
        if spread > 0 or (dotted and spread == 0):
            return
    cause = f"{dates[0]!r} could begin or end with its year. Write the year in full, as in 2024-01-31 09:30."
    raise complain(short[0], cause)


def _days_spanned(times: pl.Series) -> int:
    days = times.dt.epoch("d").to_numpy()
    return int(days.max() - days.min())


def _missing(times: pl.Series, text: pl.Series) -> pl.Series:
    return times.is_null() & text.is_not_null()


def _parse(text: pl.Series, pattern: str) -> pl.Series:
    return text.str.to_datetime(pattern, time_unit="us", strict=False).dt.replace_time_zone(None).cast(_EMPTY)


def _from_numbers(text: pl.Series) -> pl.Series:
    """Unix time in any unit, dates run together, or a spreadsheet's days. A rounded number, 1.39E+09, is none."""
    whole = text.cast(pl.Int64, strict=False)
    if whole.null_count() == text.null_count():
        run_together = _run_together(text)
        if run_together is not None:
            return run_together
        number = whole
    else:
        plain = text.set(~text.str.contains(r"^\d+([.,]\d+)?$").fill_null(False), None)
        number = plain.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    value = pl.lit(number)
    if number.is_between(*_SHEET_DAYS).all():
        micro = ((value - _SHEET_DAY_OF_1970) * 86_400).round().cast(pl.Int64) * 1_000_000
    else:
        low, high = _UNIX_SECONDS
        micro = (
            pl.when(value.is_between(low, high))
            .then(value * 1_000_000)
            .when(value.is_between(low * 1000, high * 1000))
            .then(value * 1000)
            .when(value.is_between(low * 1_000_000, high * 1_000_000))
            .then(value)
            .when(value >= low * 1_000_000_000)
            .then(value // 1000)
        )
    return pl.select(micro.cast(pl.Int64, strict=False).cast(_EMPTY)).to_series()


def _run_together(text: pl.Series) -> pl.Series | None:
    """The times, if all values read like 202403010930. As Unix time they would lie around 1976, 2034 or 2610."""
    first = text.drop_nulls().first()
    if not isinstance(first, str) or len(first) not in _DIGITS_ONLY or first[:2] not in ("19", "20"):
        return None
    times = _parse(text + "00" if len(first) == 10 else text, _DIGITS_ONLY[len(first)])
    return None if _missing(times, text).any() else times


def _tidy(text: pl.Series) -> pl.Series:
    """Bring the many spellings of one order of fields to one."""
    for pattern, replacement in (
        (r"^(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+", ""),
        (r"^(\d{4})(\d\d)(\d\d)[T _-](\d\d)(\d\d)(\d\d)(\D|$)", "$1-$2-$3 $4:$5:$6$7"),
        (r"^(\d{4})(\d\d)(\d\d)($|[ T])", "$1-$2-$3$4"),
        (r"^(\d\d?)/([A-Za-z]+)/(\d{4}):", "$1-$2-$3 "),  # a web server's log
        (r"^(\d+)[/.年](\d+)[/.月](\d+)日?", "$1-$2-$3"),
        (r"^(\d\d?-(?:\d\d?|[A-Za-z]+))-(\d\d)\b", "$1-20$2"),
        (r"(\d)(?:st|nd|rd|th)\b", "$1"),
        (r"(\d)T(\d)", "$1 $2"),
        (r"\s*(?:Z|UTC|GMT)$", ""),
        (r"[,\s]+", " "),
        (r" ([+-]\d\d:?\d\d)$", "$1"),
    ):
        text = text.str.replace_all(pattern, replacement)
    return text


def _fill(times: pl.Series, text: pl.Series, dates: tuple[str, ...]) -> pl.Series:
    times = times.clone()
    for pattern in (day + clock for day in dates for clock in _CLOCKS):
        rows = _missing(times, text).arg_true()
        if rows.is_empty():
            break
        parsed = _parse(text.gather(rows), pattern)
        times.scatter(rows, parsed.set(parsed.dt.year() < 1000, None))
    return times
