"""Leases from FreeRADIUS detail files, which hold an accounting record a paragraph."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from aislemap.formats import compression
from extractor_svc.leases.spans import NEVER, SECOND

_ADDRESSES = ("Framed-IP-Address", "Framed-IPv6-Address", "Framed-IPv6-Prefix", "Delegated-IPv6-Prefix")
_NAS = ("NAS-IP-Address", "NAS-IPv6-Address", "NAS-Identifier")
_ATTRIBUTES = (
    *("Acct-Status-Type", "Acct-Session-Id", "Acct-Session-Time", "Acct-Delay-Time", "Event-Timestamp", "Timestamp"),
    *("User-Name", "Calling-Station-Id", *_NAS, *_ADDRESSES),
)
_START, _UPDATE, _STOP, _RESTART = range(4)
_STEPS = {"Start": _START, "Interim-Update": _UPDATE, "Alive": _UPDATE, "Stop": _STOP}
_STEPS |= {"Accounting-On": _RESTART, "Accounting-Off": _RESTART}
_ESCAPES = {"\\\\": "\\", '\\"': '"'}
_CHUNK_BYTES = 16 << 20
_ZONE_STEP = 900  # seconds


def accounting_records(path: Path) -> pl.DataFrame:
    return pl.concat(map(_records, _paragraphs(path)))


def leases(records: pl.DataFrame) -> pl.DataFrame:
    """From the records of all files, since a session may start in one and stop in the next."""
    time, step, session = pl.col("time"), pl.col("step"), pl.col("session")
    restarts = records.filter(step == _RESTART).select("nas", restarted=time).sort("restarted")
    # A NAS may use a session's ID again once that has stopped.
    is_new = session.ne_missing(session.shift()) | ((step.shift() == _STOP) & (step != _STOP))
    records = records.filter(step != _RESTART).sort("session", "time", "step").with_columns(session=is_new.cum_sum())
    sessions = (
        records.group_by("session")
        .agg(
            pl.col("nas").first(),
            pl.col("subscriber").drop_nulls().last(),
            began=(time - pl.col("elapsed")).min(),
            last_seen=time.max(),
            stopped=pl.when(step == _STOP).then(time).min(),
        )
        .sort("last_seen")
        .join_asof(
            restarts, left_on="last_seen", right_on="restarted", by="nas", strategy="forward",
            allow_exact_matches=False, check_sortedness=False,
        )
    )  # fmt: skip
    held = (
        records.unpivot(_ADDRESSES, index=["session", "time"], variable_name="attribute", value_name="address")
        .drop_nulls("address")
        .sort("session", "attribute", "time")
        .with_columns(
            is_first=session.ne_missing(session.shift()) | (pl.col("attribute") != pl.col("attribute").shift())
        )
        .filter(pl.col("is_first") | (pl.col("address") != pl.col("address").shift()))
        .with_columns(moved=pl.when(~pl.col("is_first").shift(-1)).then(time.shift(-1)))
    )
    return held.join(sessions, on="session").select(
        "address",
        start=pl.when("is_first").then("began").otherwise(time),
        end=pl.coalesce("moved", "stopped", "restarted", NEVER),
        subscriber="subscriber",
        lapses=pl.col("moved").is_not_null() | pl.col("stopped").is_null(),
    )


def _paragraphs(path: Path) -> Iterator[bytes]:
    """Whole ones only: the server may be writing the last."""
    with compression.opened(path) as file:
        rest = b""
        while chunk := file.read(_CHUNK_BYTES):
            whole, _, rest = (rest + chunk.replace(b"\r", b"")).rpartition(b"\n\n")
            yield whole
        if b"Timestamp = " in rest and rest.endswith(b"\n"):
            yield rest


def _records(text: bytes) -> pl.DataFrame:
    lines = pl.Series([text.decode("utf-8-sig", "backslashreplace")]).str.split("\n").explode()
    names, values = lines.str.strip_chars().str.splitn(" = ", 2).struct.unnest()
    is_header = (values.is_null() & (names != "")).fill_null(False)
    record_of, attribute_of = (
        is_header.cum_sum().to_numpy(),
        names.cast(pl.Enum(_ATTRIBUTES), strict=False).to_physical(),
    )
    line_of = np.full((len(_ATTRIBUTES), int(is_header.sum()) + 1), -1)
    wanted = attribute_of.is_not_null().arg_true().to_numpy()
    line_of[attribute_of.drop_nulls().to_numpy(), record_of[wanted]] = wanted
    table = pl.DataFrame(
        [
            values.gather(pl.Series(at[1:]).replace(-1, None)).str.strip_prefix('"').str.strip_suffix('"').alias(name)
            for name, at in zip(_ATTRIBUTES, line_of, strict=True)
        ]
    ).with_columns(header=names.filter(is_header))
    nas = pl.coalesce(*_NAS, pl.lit(""))
    session = pl.struct(nas, "Acct-Session-Id", pl.when(pl.col("Acct-Session-Id").is_null()).then("User-Name"))
    return table.select(
        *_ADDRESSES,
        nas=nas.hash(),
        session=session.hash(),
        step=pl.col("Acct-Status-Type").replace_strict(_STEPS, default=None, return_dtype=pl.Int8),
        time=_event_seconds() * SECOND,
        elapsed=_number("Acct-Session-Time").fill_null(0) * SECOND,
        subscriber=pl.coalesce("User-Name", "Calling-Station-Id").str.replace_many(_ESCAPES),
    ).drop_nulls(["step", "time"])


def _event_seconds() -> pl.Expr:
    """A zone's abbreviation is ambiguous, but the header and Timestamp give one moment in local time and in UTC."""
    stated = pl.col("Event-Timestamp")
    local_receipt = _seconds(pl.col("header"), "%a %b %e %H:%M:%S %Y")
    offset = ((local_receipt - _number("Timestamp")) / _ZONE_STEP).round().cast(pl.Int64) * _ZONE_STEP
    offset = pl.when(stated.str.contains(" (?:UTC|GMT)$")).then(0).otherwise(offset)
    return pl.coalesce(
        _number("Event-Timestamp"),
        _seconds(stated.str.replace(r" [^ :]+$", ""), "%b %e %Y %H:%M:%S") - offset,
        _number("Timestamp") - _number("Acct-Delay-Time").fill_null(0),
    )


def _seconds(texts: pl.Expr, pattern: str) -> pl.Expr:
    return texts.str.to_datetime(pattern, strict=False).dt.epoch("s")


def _number(attribute: str) -> pl.Expr:
    return pl.col(attribute).cast(pl.Int64, strict=False)
