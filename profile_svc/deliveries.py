"""Which rows a recipient is sent: an audience's members under IDs that it can use, or the changes since last time."""

from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from aislemap.parallel import side_by_side
from aislemap.ports.exports import ID_COLUMNS, ExportOptions, Platform
from aislemap.ports.profile import MIN_EXPORTED
from aislemap.privacy.identifiers import canonical_ids
from aislemap.privacy.pseudonyms import Pseudonyms
from profile_svc import partner_ids
from profile_svc.crowds import among
from profile_svc.export_records import SENT_SCHEMA, Held

_ENTRY_DIGITS = 20
_ROWS_AT_ONCE = 50_000


class Delivery(NamedTuple):
    additions: pl.DataFrame  # of the ID columns, in an order that links them to nothing
    removals: pl.DataFrame
    sent: pl.DataFrame  # of SENT_SCHEMA: all that the recipient holds afterwards
    unnamed: int = 0


class OwnPseudonyms:
    """Members go under the recipient's own pseudonyms."""

    name, columns, platform = "", ["partner_id"], None

    def __init__(self, key: Pseudonyms) -> None:
        self._key = key

    def rows_of(self, members: pl.Series) -> pl.DataFrame:
        return members.to_frame("subscriber")

    def delivery(self, current: pl.DataFrame, held: Held | None) -> Delivery:
        [ids] = _in_slices(lambda rows: self._key.of_column(rows["subscriber"]).to_frame("partner_id"), current)
        additions = _without(ids, held.surely) if held else ids
        removals = _without(held.perhaps["entry"], ids).unique().alias("partner_id") if held else ids.clear()
        sent = current.with_columns(entry=pl.lit(None, pl.String))
        return Delivery(additions.sort().to_frame(), removals.sort().to_frame(), sent)


class OperatorsIds:
    """Members go under the IDs of the operator's table, of which nothing but a keyed digest outlives the call."""

    def __init__(self, table: pl.DataFrame, pseudonyms: Pseudonyms, recipient: str, options: ExportOptions) -> None:
        self.columns = [name for name in ID_COLUMNS if name in table.columns]
        is_hashed = any(name in partner_ids.HASHED_COLUMNS for name in self.columns)
        platform = options.platform or partner_ids.platform_of(recipient)
        self.platform: Platform | None = platform if is_hashed else None
        self.name = " ".join([*self.columns, self.platform or ""]).strip()
        self._key = pseudonyms.for_recipient(recipient)

        def keyed(rows: pl.DataFrame) -> pl.DataFrame:
            rows = partner_ids.normalised(rows.drop_nulls("subscriber"), platform, options.country)
            rows = rows.filter(pl.any_horizontal(pl.col(self.columns).is_not_null()))
            subscribers = canonical_ids(rows["subscriber"])
            earlier = pseudonyms.earlier(subscribers)
            current = rows.with_columns(subscriber=pseudonyms.of_column(subscribers))
            return pl.concat([current, rows[earlier["row"]].with_columns(subscriber=earlier["pseudonym"])])

        self._table = _in_slices(keyed, table)

    def rows_of(self, members: pl.Series) -> pl.DataFrame:
        return self._table.filter(among(self._table["subscriber"], members))

    def delivery(self, current: pl.DataFrame, held: Held | None) -> Delivery:
        if not held:
            additions = self._ids(current)
            return Delivery(additions, additions.clear(), self._with_entries(current))
        current = self._with_entries(current)
        gone = held.perhaps.join(current, on="entry", how="anti").unique("entry")
        # A purge leaves no pseudonym of those who have gone, so any row that is not a member's may be theirs.
        is_purged = gone["subscriber"].has_nulls()
        others = self._table.join(current if is_purged else gone, on="subscriber", how="anti" if is_purged else "semi")
        named = self._with_entries(others).join(gone, on="entry", how="semi")
        unnamed = gone.join(named, on="entry", how="anti")
        # An ID that a member shares, as a household does its address, stays.
        shared = {name: current[name].filter(current[name].is_in(named[name].implode())) for name in self.columns}
        leaving = named.select(
            pl.when(~pl.col(name).is_in(shared[name].implode())).then(name) for name in self.columns
        ).filter(pl.any_horizontal(pl.all().is_not_null()))
        joining = current.join(held.surely.to_frame("entry"), on="entry", how="anti")
        sent = pl.concat([current.select(SENT_SCHEMA.names()), unnamed])
        return Delivery(self._ids(joining), self._ids(leaving), sent, unnamed.height)

    def _with_entries(self, rows: pl.DataFrame) -> pl.DataFrame:
        def with_entries(some: pl.DataFrame) -> pl.DataFrame:
            texts = some.select(pl.concat_str("subscriber", pl.col(self.columns).fill_null(""), separator="\0"))
            return some.with_columns(entry=self._key.of_column(texts.to_series()).str.head(_ENTRY_DIGITS))

        return _in_slices(with_entries, rows)

    def _ids(self, rows: pl.DataFrame) -> pl.DataFrame:
        def hashed(ids: pl.DataFrame) -> pl.DataFrame:
            return ids.with_columns(partner_ids.hashed(one) for one in ids if one.name in partner_ids.HASHED_COLUMNS)

        return _distinct(_in_slices(hashed, rows.select(self.columns)))


def names_a_crowd(rows: pl.DataFrame) -> bool:
    """Whether the rows are of enough members, under enough IDs: many under a few are a few people to the recipient."""
    return any(
        all(
            part.n_unique() >= MIN_EXPORTED
            for part in (some.select("subscriber"), some.drop("subscriber"))
            if part.width
        )
        for some in (rows.head(100 * MIN_EXPORTED), rows)
    )


def _in_slices(change: Callable[[pl.DataFrame], pl.DataFrame], rows: pl.DataFrame) -> pl.DataFrame:
    """Hashing takes a Python object for each row, so a slice needs far less memory than the whole."""
    return pl.concat(side_by_side(change, list(rows.iter_slices(_ROWS_AT_ONCE)) or [rows]))


def _distinct(ids: pl.DataFrame) -> pl.DataFrame:
    """In an order that only the IDs decide, which is ten times as fast as sorting them."""
    keys = ids.hash_rows()
    order = keys.arg_sort()
    keys = keys.gather(order)
    return ids[order.filter(keys.ne_missing(keys.shift()))]


def _without(ids: pl.Series, others: pl.Series) -> pl.Series:
    return ids.to_frame().join(others.to_frame(ids.name), on=ids.name, how="anti").to_series()
