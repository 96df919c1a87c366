"""Times as logs and tables spell them, read into UTC."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import TypeVar, cast

import polars as pl

from aislemap.errors import BadInputError

Times = TypeVar("Times", pl.Series, pl.Expr)
_UTC = pl.Datetime("us", "UTC")
_UNIT_NANOSECONDS = {"unix_s": 10**9, "unix_ms": 10**6, "unix_us": 1000, "unix_ns": 1}
# A time outside 1990 to 2100 is in another unit than the one stated.
_EARLIEST_US, _LATEST_US = 631_152_000 * 10**6, 4_102_444_800 * 10**6
_PLAIN_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ])\d\d:\d\d:\d\d(?:\.\d+)?(Z|[+-]\d\d:?\d\d)?").fullmatch
_SECONDS_LENGTH = len("2027-01-31T18:30:00")
_ISO = (
    r"^(\d{4})[-/.年]?(\d\d?)[-/.月]?(\d\d?)日?"
    r"(?:[Tt _]+(\d\d?):?(\d\d)(?::?(\d\d)(?:[.,](\d+))?)?)? ?(?:([Zz]|UTC|GMT)|([+-]\d\d):?(\d\d)?)?$"
)
_TABLE_FORMATS = ("iso", "unix_s", "unix_ms", "unix_us", "unix_ns", "%Y%m%d%H%M%S%.f")
_DATE_SPELLINGS = ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y")
_CLOCK_SPELLINGS = ("", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p")


def parse_times(texts: pl.Series, time_format: str, timezone: str = "UTC") -> pl.Series:
    """UTC timestamps, null where a text does not fit. `timezone` applies to times that name none."""
    if time_format in _UNIT_NANOSECONDS:
        return _from_epoch(texts, _UNIT_NANOSECONDS[time_format])
    if time_format == "iso":
        times = _from_iso(texts, timezone)
    else:
        times = _from_pattern(texts.str.strip_chars(), time_format, timezone)
    # Logs write 0001-01-01 or 1970-01-01 for a time that they lack.
    counts = times.cast(pl.Int64)
    if not counts.count() or (cast(int, counts.min()) >= _EARLIEST_US and cast(int, counts.max()) <= _LATEST_US):
        return times
    return times.set(~counts.is_between(_EARLIEST_US, _LATEST_US).fill_null(True), None)


def parse_yearless_times(texts: pl.Series, time_format: str, timezone: str, written: datetime) -> pl.Series:
    """As syslog writes them. Each gets the last year that does not put it days after its file was written."""
    latest = written + timedelta(days=2)
    times = pl.Series(texts.name, dtype=_UTC).clear(len(texts))
    for year in range(latest.year, latest.year - 5, -1):  # far enough back for a 29 February
        if not len(left := times.is_null().arg_true()):
            break
        dated = parse_times(f"{year} " + texts.gather(left), f"%Y {time_format}", timezone)
        times = times.scatter(left, dated.set((dated > latest).fill_null(False), None))
    return times


def _from_pattern(texts: pl.Series, time_format: str, timezone: str) -> pl.Series:
    if joined := re.search(r"%S([,:]?)%f", time_format):
        whole = len(datetime(2000, 10, 10, 10, 10, 10).strftime(time_format[: joined.start() + 2]))
        texts = texts.str.head(whole) + "." + texts.str.slice(whole + len(joined[1]))
        time_format = time_format.replace(joined[0], "%S.%f")
    # Python's "%S.%f" is chrono's "%S%.f", which takes any number of fraction digits, or none.
    pattern = time_format.replace("%T", "%H:%M:%S").replace(".%f", "%.f")
    pattern = re.sub(r"%S(?= ?%z|$)", "%S%.f", pattern)
    try:
        times = texts.str.to_datetime(pattern, time_unit="us", strict=False)
    except pl.exceptions.PolarsError as error:
        raise BadInputError(f"the time format {time_format!r} is not a usable strftime pattern: {error}") from error
    return times.dt.convert_time_zone("UTC") if "z" in pattern or "%s" in pattern else in_zone(times, timezone)


def is_plain_iso(text: object) -> bool:
    """As 2027-01-31 18:30:00, which no other format reads."""
    return bool(_PLAIN_ISO(str(text)))


def fitting_formats(texts: pl.Series) -> list[str]:
    """The common formats that read every one of these times."""
    return [time_format for time_format, _ in _readings(texts, "UTC")]


def read_times(texts: pl.Series, origin: str, timezone: str = "UTC") -> pl.Series:
    """A table's time column, whose format nobody stated. Empty cells stay null; an ambiguous column is refused."""
    readings = _readings(texts, timezone)
    time_format, times = next(readings, ("", texts))
    if not time_format:
        raise BadInputError(f"{origin}: the times fit no single known format; write them as 2027-01-31 18:30:00")
    if time_format not in _TABLE_FORMATS and any(not other.equals(times) for _, other in readings):
        first = texts.drop_nulls()[0]
        raise BadInputError(f"{origin}: {first!r} may be day first or month first; write dates as 2027-01-31")
    return times


def _readings(texts: pl.Series, timezone: str) -> Iterator[tuple[str, pl.Series]]:
    sample = _present(texts).head(100)
    for time_format in (*_TABLE_FORMATS, *(date + clock for date in _DATE_SPELLINGS for clock in _CLOCK_SPELLINGS)):
        is_likely = time_format == "iso" and is_plain_iso(sample.first())
        if is_likely or not parse_times(sample, time_format, timezone).has_nulls():
            times = parse_times(texts, time_format, timezone)
            if times.null_count() == texts.null_count():
                yield time_format, times


def _present(texts: pl.Series) -> pl.Series:
    return texts.drop_nulls() if texts.has_nulls() else texts


def _from_epoch(texts: pl.Series, nanoseconds: int) -> pl.Series:
    counts = texts.cast(pl.Float64 if "." in str(texts.first()) else pl.Int64, strict=False)
    if counts.null_count() > texts.null_count():
        counts = texts.str.strip_chars().cast(pl.Float64, strict=False)
    count = pl.first()
    is_sane = count.is_between(_EARLIEST_US * 1000 // nanoseconds, _LATEST_US * 1000 // nanoseconds)
    microseconds = count // 1000 if nanoseconds == 1 else (count * (nanoseconds // 1000)).round()
    return counts.to_frame().select(pl.when(is_sane).then(microseconds).cast(pl.Int64).cast(_UTC)).to_series()


def _from_iso(texts: pl.Series, timezone: str) -> pl.Series:
    first = _present(texts).first()
    if not (plain := _PLAIN_ISO(str(first))):
        return _from_any_iso(texts, timezone)
    times = _from_plain_iso(texts, plain[1], plain[2] or "", timezone)
    if times.null_count() == texts.null_count():
        return times
    others = (times.is_null() & texts.is_not_null()).arg_true()
    return times.scatter(others, _from_any_iso(texts.gather(others), timezone))


def _from_plain_iso(texts: pl.Series, separator: str, zone: str, timezone: str) -> pl.Series:
    """Those spelled as the first is. Parsing the seconds apart from the rest is several times as fast."""
    text = pl.first()
    offset = "+0000" if zone == "Z" else zone.replace(":", "")
    shift = timedelta(hours=int(offset[:3]), minutes=int(offset[0] + offset[3:])) if zone else timedelta()
    pattern = f"%Y-%m-%d{separator}%H:%M:%S"
    if zone in ("", "Z") and texts.str.len_bytes().max() == _SECONDS_LENGTH + len(zone):
        whole = texts.to_frame().select(text.str.to_datetime(pattern + zone, time_unit="us", strict=False))
        return in_zone(whole.to_series(), "UTC" if zone else timezone)
    seconds = text.str.head(_SECONDS_LENGTH).str.to_datetime(pattern, time_unit="us", strict=False)
    rest = text.str.slice(_SECONDS_LENGTH).str.strip_suffix(zone)
    fraction = pl.when(rest == "").then(0.0).when(rest.str.starts_with(".")).then(rest.cast(pl.Float64, strict=False))
    microseconds = (fraction * 1e6 + 1e-4).cast(pl.Int64).cast(pl.Duration("us"))
    local = texts.to_frame().select(pl.when(text.str.ends_with(zone)).then(seconds + microseconds - shift)).to_series()
    return in_zone(local, "UTC" if zone else timezone)


def _from_any_iso(texts: pl.Series, timezone: str) -> pl.Series:
    parts = texts.str.strip_chars().str.extract_groups(_ISO).struct.unnest()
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
    plain = in_zone(spelled["local"].str.to_datetime(pattern, time_unit="us", strict=False), timezone)
    return zoned.fill_null(plain).alias(texts.name)


def in_zone(times: Times, timezone: str) -> Times:
    """Times with no zone, as those of this one, in UTC."""
    if timezone == "UTC":
        return times.cast(_UTC)
    try:
        return times.dt.replace_time_zone(timezone, ambiguous="earliest", non_existent="null").dt.convert_time_zone(
            "UTC"
        )
    except pl.exceptions.PolarsError as error:
        raise BadInputError(f"{timezone!r} is not a time zone; use a name such as Asia/Shanghai") from error
