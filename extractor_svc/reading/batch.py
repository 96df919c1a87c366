"""The batch of records that every log format is read into."""

import polars as pl

PROTOCOL = pl.Enum(["http", "tls", "dns"])  # tls stands for QUIC and CONNECT too: they show a host and no URL
TIME = pl.Datetime("us", "UTC")

RECORD_SCHEMA = pl.Schema(
    {
        "line": pl.Int64(),  # counted on from one piece to the next
        "piece": pl.UInt32(),  # the position of its piece among those given to the reader
        "unfinished": pl.Boolean(),  # a last line with no line end, which may yet grow
        "code": pl.Int64(),  # of its host in the host table, or NO_HOST
        "url": pl.String(),  # host[/path?query], in ASCII and in one spelling
        "subscriber": pl.String(),  # decoded; empty where the log names no one
        "is_address": pl.Boolean(),  # the subscriber is an IP address, in its canonical form
        "start": TIME,
        "end": TIME,  # null where the log does not say how long the visit took
        "protocol": PROTOCOL,
        "status": pl.UInt16(),  # null where the log has none; 0 where it says that no answer came
        "method": pl.String(),
        "agent": pl.String(),
        "bytes": pl.Int64(),  # sent to the client, or null
        "denied": pl.Boolean(),  # the proxy or firewall says that it refused the request
        "redirected": pl.Boolean(),  # in a site's own log, which also holds the request that follows
    }
)
OPTIONAL = ("method", "agent")
"""A batch lacks these where its log does."""


def checked(records: pl.DataFrame) -> pl.DataFrame:
    absent = set(OPTIONAL).difference(records.columns)
    if records.schema != {name: kind for name, kind in RECORD_SCHEMA.items() if name not in absent}:
        raise TypeError(f"a batch of records has the columns {records.schema}, not {RECORD_SCHEMA}")
    return records
