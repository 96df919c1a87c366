"""Leases from the files of the DHCP servers Kea and dnsmasq. The subscriber is the device's MAC address or DUID."""

from pathlib import Path

import polars as pl

from aislemap.errors import BadInputError
from aislemap.formats import compression, tables
from extractor_svc.leases.spans import NEVER, SECOND

DNSMASQ_LINE = r"^(?P<expiry>\d+) (?P<device>\S+) (?P<address>[0-9a-f.:]+) \S+ (?P<client>\S+)\s*$"
_DNSMASQ_DEFAULT_SECONDS = 3600
_KEA_PREFIX_TYPE = "2"
_KEA_ACTIVE = "0"


def kea_leases(path: Path) -> pl.DataFrame:
    """Kea appends a row for each change. One that ends a lease has no lifetime, or another state."""
    rows = tables.read_table(path, ["address", "valid_lifetime", "expire"])

    def column(name: str) -> pl.Expr:
        return pl.col(name) if name in rows.columns else pl.lit(None, pl.String)

    lifetime, expiry = (pl.col(name).cast(pl.Int64, strict=False) * SECOND for name in ("valid_lifetime", "expire"))
    is_prefix = column("lease_type") == _KEA_PREFIX_TYPE
    changes = rows.select(
        address=pl.when(is_prefix).then(pl.col("address") + "/" + column("prefix_len")).otherwise("address"),
        start=expiry - lifetime,
        end=expiry,
        subscriber=pl.coalesce(column("hwaddr"), column("duid"), column("client_id")),
        is_held=(lifetime > 0) & (column("state").fill_null(_KEA_ACTIVE) == _KEA_ACTIVE),
    ).drop_nulls(["address", "start"])
    # A deletion repeats the last renewal's time, which says nothing of when the lease ended.
    ending = pl.when(~pl.col("is_held").shift(-1) & (pl.col("start").shift(-1) > pl.col("start"))).then(
        pl.col("start").shift(-1)
    )
    return (
        changes.with_columns(end=pl.min_horizontal("end", ending.over("address")))
        .filter("is_held")
        .select(pl.exclude("is_held"), lapses=True)
    )


def dnsmasq_leases(path: Path, lease_seconds: int) -> pl.DataFrame:
    """The file holds each address's present lease and its expiry, which lies one lease time after the last renewal."""
    with compression.open_text(path) as text:
        lines = pl.Series(text.read().splitlines(), dtype=pl.String)
    rows = lines.str.extract_groups(DNSMASQ_LINE).struct.unnest()
    if len(unreadable := (rows["address"].is_null() & ~lines.str.contains(r"^(?:\s*$|[a-z])")).arg_true()):
        raise BadInputError(f"{path}, line {unreadable[0] + 1}, is not a lease of dnsmasq")
    expiry, address = pl.col("expiry").cast(pl.Int64, strict=False), pl.col("address")
    # When the file was written no lease had more than its whole time to run, and ranges may differ in that.
    left = (expiry.max() - int(path.stat().st_mtime)).over(address.str.replace("[.:][^.:]*$", ""))
    length = (
        pl.lit(lease_seconds) if lease_seconds else pl.when(left > 0).then(left).otherwise(_DNSMASQ_DEFAULT_SECONDS)
    )
    is_endless = expiry == 0
    return rows.drop_nulls().select(
        address,
        start=pl.when(is_endless).then(0).otherwise((expiry - length) * SECOND),
        end=pl.when(is_endless).then(NEVER).otherwise(expiry * SECOND),
        subscriber=pl.when(address.str.contains(":", literal=True)).then("client").otherwise("device"),
        lapses=True,
    )
