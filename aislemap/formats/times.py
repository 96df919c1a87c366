"""Times as logs and tables spell them, read into UTC."""

import re
from datetime import datetime

import polars as pl

from aislemap.errors import BadInputError

_UNIT_MICROSECONDS = {"unix_s": 1_000_000, "unix_ms": 1_000, "unix_us": 1}
# A time outside 1990 to 2100 is in another unit than the one stated.
_EARLIEST_US, _LATEST_US = 631_152_000 * 10**6, 4_102_444_800 * 10**6
_ISO = (
    r"^(\d{4})[-/.年]?(\d\d?)[-/.月]?(\d\d?)日?"
    r"(?:[Tt _]+(\d\d?):?(\d\d)(?::?(\d\d)(?:[.,](\d+))?)?)? ?(?:([Zz]|UTC|GMT)|([+-]\d\d):?(\d\d)?)?$"
)
_TABLE_FORMATS = ("iso", "unix_s", "unix_ms", "unix_us", "%Y%m%d%H%M%S%.f")
_DATE_SPELLINGS = ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y")
_CLOCK_SPELLINGS = ("", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p")


def parse_times(texts: pl.Series, time_format: str, timezone: str = "UTC") -> pl.Series:
    """UTC timestamps, null where a text does not fit. `timezone` applies to times that name none."""
    if time_format in _UNIT_MICROSECONDS:
        return _from_epoch(texts, _UNIT_MICROSECONDS[time_format])
    texts = texts.str.strip_chars()
    times = _from_iso(texts, timezone) if time_format == "iso" else _from_pattern(texts, time_format, timezone)
    # Logs write 0001-01-01 or 1970-01-01 for a time that they lack.
    return times.set(~times.to_physical().is_between(_EARLIEST_US, _LATEST_US).fill_null(True), None)


def _from_pattern(texts: pl.Series, time_format: str, timezone: str) -> pl.Series:
    if joined := re.search(r"%S([,:]?)%f", time_format):
        whole = len(datetime(2000, 10, 10, 10, 10, 10).strftime(time_format[: joined.start() + 2]))
        texts = texts.str.head(whole) + "." + texts.str.slice(whole + len(joined[1]))
        time_format = time_format.replace(joined[0], "%S.%f")
    # Python's "%S.%f" is chrono's "%S%.f", which takes any number of fraction digits, or none.
    pattern = time_format.replace(".%f", "%.f")
    if pattern.endswith("%S"):
        pattern += "%.f"
    try:
        times = texts.str.to_datetime(pattern, time_unit="us", strict=False)
    except pl.exceptions.PolarsError as error:
        raise BadInputError(f"the time format {time_format!r} is not a usable strftime pattern: {error}") from error
    return times.dt.convert_time_zone("UTC") if "z" in pattern or "%s" in pattern else _in_zone(times, timezone)


def fitting_formats(texts: pl.Series) -> list[str]:
    """The common formats that read every one of these times."""
    spellings = [date + clock for date in _DATE_SPELLINGS for clock in _CLOCK_SPELLINGS]
    sample = texts.head(100)
    return [
        time_format
        for time_format in (*_TABLE_FORMATS, *spellings)
        if not parse_times(sample, time_format).has_nulls() and not parse_times(texts, time_format).has_nulls()
    ]


def read_times(texts: pl.Series, origin: str) -> pl.Series:
    """A table's time column, whose format nobody stated. Empty cells stay null; an ambiguous column is refused."""
    present = texts.drop_nulls()
    formats = fitting_formats(present)
    if not formats:
        raise BadInputError(f"{origin}: the times fit no single known format; write them as 2027-01-31 18:30:00")
    times = parse_times(texts, formats[0])
    if formats[0] not in _TABLE_FORMATS and any(not parse_times(texts, other).equals(times) for other in formats[1:]):
        raise BadInputError(f"{origin}: {present[0]!r} may be day first or month first; write dates as 2027-01-31")
    return times


def _from_epoch(texts: pl.Series, unit: int) -> pl.Series:
    counts = texts.cast(pl.Int64, strict=False)
    if counts.has_nulls():
        counts = texts.str.strip_chars().cast(pl.Float64, strict=False)
    count = pl.first()
    microseconds = pl.when(count.is_between(_EARLIEST_US // unit, _LATEST_US // unit)).then((count * unit).round())
    return counts.to_frame().select(microseconds.cast(pl.Int64).cast(pl.Datetime("us", "UTC"))).to_series()


def _from_iso(texts: pl.Series, timezone: str) -> pl.Series:
    times = texts.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f%#z", time_unit="us", time_zone="UTC", strict=False)
    if not times.has_nulls():
        return times
    parts = texts.str.extract_groups(_ISO).struct.unnest()
    year, month, day, hour, minute, second, fraction, utc, zone_hours, zone_minutes = map(pl.col, parts.columns)
    clock = [part.fill_null("0") for part in (hour, minute, second, fraction)]
    spelled = parts.select(
        local=pl.format("{}-{}-{} {}:{}:{}.{}", year, month, day, *clock),
        offset=pl.when(utc.is_not_null()).then(pl.lit("+0000")).otherwise(zone_hours + zone_minutes.fill_null("00")),
    )
    pattern = "%Y-%m-%d %H:%M:%S%.f"
    zoned = (spelled["local"] + spelled["offset"]).str.to_datetime(
        pattern + "%z", time_unit="us", time_zone="UTC", strict=False
    )
    plain = _in_zone(spelled["local"].str.to_datetime(pattern, time_unit="us", strict=False), timezone)
    return zoned.fill_null(plain).alias(texts.name)


def _in_zone(times: pl.Series, timezone: str) -> pl.Series:
    try:
        return times.dt.replace_time_zone(timezone, ambiguous="earliest", non_existent="null").dt.convert_time_zone(
            "UTC"
        )
    except pl.exceptions.PolarsError as error:
        raise BadInputError(f"{timezone!r} is not a time zone; use a name such as Asia/Shanghai") from error
