"""Which rows a recipient is sent: an audience's members under IDs that it can use, or the changes since last time."""

from typing import NamedTuple

import polars as pl

from aislemap.ports.exports import ID_COLUMNS, ExportOptions, Platform
from aislemap.ports.profile import MIN_EXPORTED
from aislemap.privacy.identifiers import canonical_ids
from aislemap.privacy.pseudonyms import Pseudonyms
from profile_svc import partner_ids
from profile_svc.export_records import SENT_SCHEMA, Held

_ENTRY_DIGITS = 20


class Delivery(NamedTuple):
    additions: pl.DataFrame  # of the ID columns
    removals: pl.DataFrame
    sent: pl.DataFrame  # of SENT_SCHEMA: all that the recipient holds afterwards
    unnamed: int = 0


class OwnPseudonyms:
    """Members go under the recipient's own pseudonyms."""

    name, columns, platform = "", ["partner_id"], None

    def __init__(self, key: Pseudonyms) -> None:
        self._key = key

    def reachable(self, members: pl.Series) -> pl.Series:
        return members

    def names_a_crowd(self, members: pl.Series) -> bool:
        return len(members) >= MIN_EXPORTED

    def delivery(self, members: pl.Series, held: Held | None) -> Delivery:
        ids = self._key.of_column(members)
        sent = members.to_frame("subscriber").with_columns(entry=pl.lit(None, pl.String))
        additions = _without(ids, held.surely) if held else ids
        removals = _without(held.perhaps["entry"], ids) if held else ids.clear()
        return Delivery(additions.to_frame("partner_id"), removals.to_frame("partner_id"), sent)


class OperatorsIds:
    """Members go under the IDs of the operator's table, of which nothing but a keyed digest outlives the call."""

    def __init__(self, table: pl.DataFrame, pseudonyms: Pseudonyms, recipient: str, options: ExportOptions) -> None:
        self.columns = [name for name in ID_COLUMNS if name in table.columns]
        is_hashed = any(name in partner_ids.HASHED_COLUMNS for name in self.columns)
        platform = options.platform or partner_ids.platform_of(recipient)
        self.platform: Platform | None = platform if is_hashed else None
        self.name = " ".join([*self.columns, self.platform or ""]).strip()
        self._key = pseudonyms.for_recipient(recipient)
        table = partner_ids.normalised(table.drop_nulls("subscriber"), platform, options.country)
        table = table.filter(pl.any_horizontal(pl.col(self.columns).is_not_null()))
        subscribers = canonical_ids(table["subscriber"])
        earlier = pseudonyms.earlier(subscribers)
        self._table = pl.concat(
            [
                table.with_columns(subscriber=pseudonyms.of_column(subscribers)),
                table[earlier["row"]].with_columns(subscriber=earlier["pseudonym"]),
            ]
        )

    def reachable(self, members: pl.Series) -> pl.Series:
        return members.filter(members.is_in(self._table["subscriber"].implode()))

    def names_a_crowd(self, members: pl.Series) -> bool:
        """Many members under a few IDs are a few people to the recipient."""
        ids = self._table.lazy().filter(pl.col("subscriber").is_in(members.implode())).select(self.columns)
        return min(len(members), ids.unique().head(MIN_EXPORTED).collect().height) >= MIN_EXPORTED

    def delivery(self, members: pl.Series, held: Held | None) -> Delivery:
        is_member = self._table["subscriber"].is_in(members.implode())
        current = self._with_entries(self._table.filter(is_member)).unique("entry")
        if not held:
            return Delivery(self._ids(current), self._ids(current.clear()), current)
        gone = held.perhaps.join(current, on="entry", how="anti")
        others = self._table.filter(~is_member)
        if not gone["subscriber"].has_nulls():
            others = others.join(gone, on="subscriber", how="semi")
        named = self._with_entries(others).join(gone, on="entry", how="semi")
        unnamed = gone.join(named, on="entry", how="anti")
        # An ID that a member shares, as a household does its address, stays.
        leaving = named.select(
            pl.when(~pl.col(name).is_in(current[name].drop_nulls().implode())).then(name) for name in self.columns
        ).filter(pl.any_horizontal(pl.all().is_not_null()))
        joining = current.filter(~pl.col("entry").is_in(held.surely.implode()))
        sent = pl.concat([current.select(SENT_SCHEMA.names()), unnamed])
        return Delivery(self._ids(joining), self._ids(leaving), sent, unnamed.height)

    def _with_entries(self, rows: pl.DataFrame) -> pl.DataFrame:
        texts = rows.select(pl.concat_str("subscriber", pl.col(self.columns).fill_null(""), separator="\0"))
        return rows.with_columns(entry=self._key.of_column(texts.to_series()).str.head(_ENTRY_DIGITS))

    def _ids(self, rows: pl.DataFrame) -> pl.DataFrame:
        rows = rows.select(self.columns).unique()
        return rows.with_columns(
            partner_ids.hashed(rows[name]) for name in self.columns if name in partner_ids.HASHED_COLUMNS
        )


def _without(ids: pl.Series, others: pl.Series) -> pl.Series:
    return ids.filter(~ids.is_in(others.implode()))
