"""Parses times in the many ways in which people and programs write them."""

from collections.abc import Callable, Sequence
from datetime import date
from itertools import product

import polars as pl

from dnrcli.core.ages import DAY
from dnrcli.core.clock import MICROSECONDS
from dnrcli.datasets.tables.columns import QUOTED_CHARACTERS
from dnrcli.datasets.tables.words import NO_VALUE
from dnrcli.errors import InputError, UsageError

_DATETIME = pl.Datetime("us")
MIND_FORMAT = "%m/%d/%Y %I:%M:%S %p"

# These formats apply to the output of `_standardised`. Each date format is tried with each time of day.
_YEAR_FIRST = "%Y-%m-%d"
_MONTH_FIRST = "%m-%d-%Y"
_DAY_FIRST = "%d-%m-%Y"
_UNAMBIGUOUS_DATES = (_YEAR_FIRST, "%d %B %Y", "%B %d %Y", "%d-%B-%Y")
_TIMES_OF_DAY = (" %H:%M:%S%.f", " %I:%M:%S %p", " %H:%M", " %I:%M %p", " %H:%M:%S%.f%#z", " %H:%M%#z", "")
_WEEKDAY = r"(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*"  # Wed or Wednesday
_COMPACT_DATE = r"(\d{4})(\d\d)(\d\d)"  # 20240131. The groups are the year, the month and the day.
_COMPACT_TIME = r"(\d\d)(\d\d)(\d\d)"  # 093000. The groups are the hour, the minute and the second.
_DAY_AND_MONTH = r"(\d\d?-(?:\d\d?|[A-Za-z]+))"  # 31-01, 01-31 or 31-Jan, as one group
_ZONE = r"([+-]\d\d:?\d\d)"  # +01:00 or -0500, as one group
# A pattern and its replacement, applied in this order. In a replacement, $1 is the pattern's first group.
_STANDARD_SPELLINGS = (
    (rf"^{_WEEKDAY},?\s+", ""),  # "Wed, 31 Jan" -> "31 Jan"
    (rf"^{_COMPACT_DATE}[T _-]{_COMPACT_TIME}(\D|$)", "$1-$2-$3 $4:$5:$6$7"),  # 20240131T093000 -> 2024-01-31 09:30:00
    (rf"^{_COMPACT_DATE}($|[ T])", "$1-$2-$3$4"),  # 20240131 -> 2024-01-31
    (r"^(\d\d?)/([A-Za-z]+)/(\d{4}):", "$1-$2-$3 "),  # a web server's 31/Jan/2024:09:30 -> 31-Jan-2024 09:30
    (r"^(\d+)[/.年](\d+)[/.月](\d+)日?", "$1-$2-$3"),  # 2024/1/31, 2024.1.31 or 2024年1月31日 -> 2024-1-31
    (rf"^{_DAY_AND_MONTH}-([7-9]\d)\b", "$1-19$2"),  # 31-01-99 -> 31-01-1999, for the years 70 to 99
    (rf"^{_DAY_AND_MONTH}-(\d\d)\b", "$1-20$2"),  # 31-01-24 -> 31-01-2024, for the other years
    (r"(\d)(?:st|nd|rd|th)\b", "$1"),  # 31st -> 31
    (r"(\d)T(\d)", "$1 $2"),  # 2024-01-31T09:30 -> 2024-01-31 09:30
    (r"\s*(?:Z|UTC|GMT)$", ""),  # 09:30 UTC -> 09:30
    (r"[,\s]+", " "),  # "Jan 31,  2024" -> "Jan 31 2024"
    (rf" {_ZONE}$", "$1"),  # 09:30 +01:00 -> 09:30+01:00
)
_DOTTED_DATE = r"^\d\d?\.\d\d?\."  # the start of 31.01.2024. People who write dots put the day first.
_DATE_WITHOUT_CENTURY = r"^\d\d[-/.]\d\d?[-/.]\d\d?(\D|$)"  # 24-03-01 or 24/3/1, but not 24-03-2001
_FIRST_FULL_YEAR = 1000  # a smaller year means that %Y has matched something else, such as a day

# Times as numbers.
_PLAIN_NUMBER = r"^\d+([.,]\d+)?$"  # 45322, 45322.4 or 45322,4
_FORMAT_BY_DIGITS = {len("20240131093000"): "%Y%m%d%H%M%S", len("202401310930"): "%Y%m%d%H%M"}
# This range spans less than a factor of 1000, so a number fits it in only one unit: seconds, milliseconds and so on.
_LOWEST_UNIX_SECONDS = 10**8  # the year 1973
_HIGHEST_UNIX_SECONDS = 10**10  # the year 2286
_SHEET_DAYS = (30_000, 60_000)  # a spreadsheet counts days from 1900; these are 1982 and 2064
_SHEET_DAY_OF_1970 = 25_569

# What tools write for "no date".
_NO_DATE = "|".join(
    [
        NO_VALUE,  # such as NULL. It sets the flag (?i), so all of these patterns ignore case.
        r"^(?:nat|false|never|unknown|invalid date|-?infinity|0+(?:\.0+)?|-1)$",  # a word, or 0, 0.0 or -1
        r"^-62135596800(?:000)?$",  # the year 1 as Unix time, which is Go's zero time
        r"^000[01][-/.]0[01][-/.]0[01]",  # 0000-00-00 or 0001-01-01
        r"^0?0[-/.]0?0[-/.]00",  # 00/00/0000
        r"^0?1[-/.]0?1[-/.]0001",  # 1/1/0001
        r"^9999-12-31",
        r"\s-0001\s",  # PHP's year for 0000-00-00
    ]
)
_ZERO_DAYS = [  # the dates of time zero in SQL Server, spreadsheets and Unix. A zone can shift one by a day.
    date(1753, 1, 1),
    date(1899, 12, 30),
    date(1899, 12, 31),
    date(1900, 1, 1),
    date(1969, 12, 31),
    date(1970, 1, 1),
]
_FIRST_YEAR_AFTER_ZERO_DAYS = 1971
_FIRST_REAL_YEAR = 2  # the years 1 and 9999 are placeholders too
_LAST_REAL_YEAR = 9998

ErrorAt = Callable[[int, str], InputError]
"""Makes the error for a row, given the row and the cause."""


def parse_cells(values: pl.Series, error_at: ErrorAt) -> pl.Series:
    """`parse_times` for a table's column. Placeholders, such as NULL, 0000-00-00 or 1970-01-01 00:00, become null."""
    if not values.dtype.is_temporal():
        if values.dtype.is_nested() or values.dtype == pl.Binary:
            raise error_at(0, f"the time is stored as {values.dtype}. Export it as text or as a timestamp.")
        values = values.cast(pl.String)
        if _are_unix_times(values):  # a shortcut for most large logs
            return parse_times(values, error_at)
        values = values.str.strip_chars()
        is_placeholder = values.str.contains(_NO_DATE).fill_null(False)
        if is_placeholder.any():
            values = values.set(is_placeholder, None)
    return _without_zero_times(parse_times(values, error_at))


def _are_unix_times(text: pl.Series) -> bool:
    numbers = text.cast(pl.Int64, strict=False)
    return not numbers.has_nulls() and (numbers >= _LOWEST_UNIX_SECONDS).all()


def _without_zero_times(times: pl.Series) -> pl.Series:
    """Replace by null the valid times that tools use as placeholders, such as 1970-01-01 00:00."""
    earliest = pl.lit(times).min()
    latest = pl.lit(times).max()
    first_and_last = pl.select(pl.concat([earliest, latest])).to_series()
    if first_and_last.dt.year().is_between(_FIRST_YEAR_AFTER_ZERO_DAYS, _LAST_REAL_YEAR).all():  # the usual case
        return times
    # A placeholder is midnight in some zone. Zones differ by half hours, so in UTC it falls on a full or half hour.
    is_midnight_somewhere = (times.dt.minute() % 30 == 0) & (times.dt.second() == 0)
    is_zero = times.dt.date().is_in(_ZERO_DAYS) & is_midnight_somewhere
    has_real_year = times.dt.year().is_between(_FIRST_REAL_YEAR, _LAST_REAL_YEAR)
    return times.set((is_zero | ~has_real_year).fill_null(False), None)


def parse_times(values: pl.Series, error_at: ErrorAt, month_first: bool = False) -> pl.Series:
    """The values as UTC times without a zone. An empty value is null, and one that is no time is an error.

    A date such as 01/02/2024 is ambiguous. Another date of the column, such as 31/01/2024, can settle the order of day
    and month. If none does, it is an error, unless `month_first` is set for a format with that order, such as MIND's.
    """
    if isinstance(values.dtype, pl.Datetime) or values.dtype == pl.Date:
        return values.cast(pl.Datetime("us", "UTC")).dt.replace_time_zone(None)
    text = values.cast(pl.String).str.strip_chars().replace("", None)
    if month_first:
        as_in_mind = _parse(text, MIND_FORMAT)
        all_are_parsed = not _is_unparsed(as_in_mind, text).any()
        if all_are_parsed and not (as_in_mind.dt.year() < _FIRST_FULL_YEAR).any():
            return as_in_mind
    times = _from_numbers(text)
    if _is_unparsed(times, text).any():
        times = _fill_from_dates(times, text, error_at, month_first)
    unparsed_rows = _is_unparsed(times, text).arg_true()
    if len(unparsed_rows):
        row = unparsed_rows[0]
        quoted = text[row][:QUOTED_CHARACTERS]
        raise error_at(row, f"{quoted!r} is not a time. Write 2024-01-31 09:30:00, or Unix seconds.")
    return times


def parse_time(text: str, option: str) -> int:
    """The Unix seconds of a time that was typed as an option."""
    text = text.strip() or "nothing"  # an empty text would give null, and no error
    times = parse_times(pl.Series([text]), lambda _, cause: UsageError(f"{option}: {cause}"))
    return times.dt.epoch("s").item()


def _fill_from_dates(times: pl.Series, text: pl.Series, error_at: ErrorAt, month_first: bool) -> pl.Series:
    """Fill the nulls of `times` from written dates. All of them are read day first, or all month first."""
    standard_text = _standardised(text)
    times = _fill(times, standard_text, _UNAMBIGUOUS_DATES)
    as_month_first = _fill(times, standard_text, [_MONTH_FIRST])
    as_day_first = _fill(times, standard_text, [_DAY_FIRST])
    better_reading = min(as_day_first, as_month_first, key=pl.Series.null_count)  # the one that parses more dates
    has_dots = text.str.contains(_DOTTED_DATE).any()
    if not month_first:
        _refuse_if_year_may_be_first(text, better_reading, has_dots, error_at)
    if as_month_first.null_count() != as_day_first.null_count():
        return better_reading
    # Both orders parse equally many dates.
    if has_dots:
        return as_day_first
    if not month_first:
        unclear_rows = as_month_first.ne_missing(as_day_first).arg_true()
        if len(unclear_rows):
            row = unclear_rows[0]
            raise error_at(row, f"{text[row]!r} could be day first or month first. Write times as 2024-01-31 09:30.")
    return as_month_first


def _refuse_if_year_may_be_first(text: pl.Series, times: pl.Series, has_dots: bool, error_at: ErrorAt) -> None:
    """24-03-01 may be in 2024 or in 2001. `times` were read with the year last.

    Year last is accepted if year first gives an impossible date, the same dates, or dates that span more days. (A log
    covers a short period, and days that are misread as years scatter its dates.)
    If the spans are equal, it is accepted only for dates with dots, which are usually written with the year last.
    """
    rows = text.str.contains(_DATE_WITHOUT_CENTURY).arg_true()
    if rows.is_empty():
        return
    dates = text.gather(rows)
    no_times = pl.repeat(None, len(dates), dtype=_DATETIME, eager=True)
    with_century = _standardised("20" + dates)  # 24-03-01 becomes 2024-03-01
    year_first = _fill(no_times, with_century, [_YEAR_FIRST])
    year_last = times.gather(rows)
    if year_first.has_nulls() or year_first.equals(year_last):
        return
    if not year_last.has_nulls():
        extra_days = _days_spanned(year_first) - _days_spanned(year_last)
        if extra_days > 0:
            return
        if extra_days == 0 and has_dots:
            return
    cause = f"{dates[0]!r} could begin or end with its year. Write the year in full, as in 2024-01-31 09:30."
    raise error_at(rows[0], cause)


def _days_spanned(times: pl.Series) -> int:
    days = times.dt.epoch("d").to_numpy()
    return int(days.max() - days.min())


def _is_unparsed(times: pl.Series, text: pl.Series) -> pl.Series:
    return times.is_null() & text.is_not_null()


def _parse(text: pl.Series, time_format: str) -> pl.Series:
    """Null where the text does not fit the format."""
    return text.str.to_datetime(time_format, time_unit="us", strict=False).dt.replace_time_zone(None).cast(_DATETIME)


def _from_numbers(text: pl.Series) -> pl.Series:
    """The times of the values that are numbers: Unix time in any unit, 202401310930, or a spreadsheet's days.

    Other values give null. So does a number such as 1.39E+09, because it has lost most of its digits.
    """
    numbers = text.cast(pl.Int64, strict=False)
    are_all_whole = numbers.null_count() == text.null_count()
    if are_all_whole:
        times = _from_digits_without_separators(text)
        if times is not None:
            return times
    else:
        is_decimal = text.str.contains(_PLAIN_NUMBER).fill_null(False)
        numbers = text.set(~is_decimal, None).str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    if numbers.is_between(*_SHEET_DAYS).all():
        days_since_1970 = pl.lit(numbers) - _SHEET_DAY_OF_1970
        seconds = (days_since_1970 * DAY).round().cast(pl.Int64)
        microseconds = seconds * MICROSECONDS
    else:
        microseconds = _unix_microseconds(pl.lit(numbers))
    return pl.select(microseconds.cast(pl.Int64, strict=False).cast(_DATETIME)).to_series()


def _unix_microseconds(number: pl.Expr) -> pl.Expr:
    """Convert a Unix time in seconds, milliseconds, microseconds or nanoseconds. The number's size tells its unit.

    The result is null for a number that is too small or too large in every unit.
    """

    def fits(units_per_second: int) -> pl.Expr:
        return number.is_between(_LOWEST_UNIX_SECONDS * units_per_second, _HIGHEST_UNIX_SECONDS * units_per_second)

    is_nanoseconds = number >= _LOWEST_UNIX_SECONDS * 10**9  # the upper limit would not fit in an int64
    return (
        pl.when(fits(units_per_second=1))
        .then(number * MICROSECONDS)
        .when(fits(units_per_second=1000))
        .then(number * 1000)
        .when(fits(units_per_second=MICROSECONDS))
        .then(number)
        .when(is_nanoseconds)
        .then(number // 1000)
    )


def _from_digits_without_separators(text: pl.Series) -> pl.Series | None:
    """The times, if all values read like 2024013109, 202401310930 or 20240131093000. Otherwise None.

    Such values could also be Unix times. But that is unlikely: they would lie around 2034, 1976 or 2610.
    """
    first = text.drop_nulls().first()
    if not isinstance(first, str) or not first.startswith(("19", "20")):  # the century
        return None
    digits = len(first)
    if digits == len("2024013109"):  # polars cannot parse an hour without its minutes
        text = text + "00"
        digits += 2
    if digits not in _FORMAT_BY_DIGITS:
        return None
    times = _parse(text, _FORMAT_BY_DIGITS[digits])
    return None if _is_unparsed(times, text).any() else times


def _standardised(text: pl.Series) -> pl.Series:
    """One spelling for each order of day, month and year, such as `31-01-2024 09:30`."""
    for pattern, replacement in _STANDARD_SPELLINGS:
        text = text.str.replace_all(pattern, replacement)
    return text


def _fill(times: pl.Series, text: pl.Series, date_formats: Sequence[str]) -> pl.Series:
    """A copy of `times`, with its nulls filled where `text` fits one of the formats."""
    times = times.clone()
    for date_format, time_of_day in product(date_formats, _TIMES_OF_DAY):
        rows = _is_unparsed(times, text).arg_true()
        if rows.is_empty():
            break
        parsed = _parse(text.gather(rows), date_format + time_of_day)
        has_short_year = parsed.dt.year() < _FIRST_FULL_YEAR
        parsed = parsed.set(has_short_year, None)
        times.scatter(rows, parsed)  # in place
    return times
