"""Records grants, withdrawals and erasures, under every pseudonym that a subscriber has."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal, get_args

import polars as pl

from aislemap.errors import BadInputError, NotFoundError, RefusedError
from aislemap.formats.arguments import many
from aislemap.ports.privacy import Consents, Erased, Grant, Receipt, Subscribers
from aislemap.privacy.consent import Entry
from aislemap.privacy.instants import from_microseconds, microseconds
from aislemap.privacy.ledger_copy import LedgerCopy
from aislemap.privacy.purges import PurgeHistory
from aislemap.privacy.receipts import receipt_number
from aislemap.storage.events import Area
from profile_svc.population import Population, checked_ids


class ConsentDesk:
    def __init__(self, population: Population) -> None:
        self._population = population
        self._ledger, self._audit = population.ledger, population.audit
        self._purges = PurgeHistory(population.settings)

    def grant(
        self,
        subscribers: Sequence[str | Grant],
        renew: bool = False,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> Consents:
        grants = [one if isinstance(one, Grant) else Grant(one) for one in many(subscribers, "subscribers")]
        if renew and len(grants) != 1:
            raise BadInputError("a withdrawal outlasts any list: renew consent for one subscriber at a time")
        pseudonyms, earlier = self._pseudonyms([one.subscriber for one in grants])
        periods = pseudonyms.to_frame().with_columns(
            since=_times([one.since or since for one in grants]), until=_times([one.until or until for one in grants])
        )
        if (periods["since"] > periods["until"]).any():
            raise BadInputError("a grant ends before it begins")
        with self._ledger.database.transaction():
            # What was said under an earlier spelling stands for the subscriber.
            said = earlier.join(self._ledger.suppressions(), left_on="pseudonym", right_on="subscriber")
            self._ledger.suppress(said.select("subscriber", "state", "changed"))
            if renew and self._ledger.state(pseudonyms[0]) == "erased":
                raise RefusedError("this subscriber was erased, which is final")
            changed = self._ledger.grant(periods, renew)
            if renew:
                self._ledger.grant(
                    said.select(subscriber="pseudonym").join(periods.drop("subscriber"), how="cross"), True
                )
        everyone = pseudonyms.unique()
        self._record("consent renew" if renew else "consent grant", everyone)
        refused = len(everyone) - len(self._ledger.without_suppressed(everyone))
        return Consents(changed, len(everyone) - changed - refused, refused)

    def withdraw(self, subscribers: Subscribers, count_data: bool = True) -> Consents:
        pseudonyms, earlier = self._pseudonyms(many(subscribers, "subscribers"))
        changed = self._suppress(pseudonyms, earlier, "withdrawn")
        self._record("consent withdraw", everyone := pseudonyms.unique())
        with_data = self._count_with_data(everyone, earlier) if count_data else None
        return Consents(changed, len(everyone) - changed, with_data=with_data)

    def erase(self, subscriber: str) -> Receipt:
        [receipt] = self._erase(*self._pseudonyms([subscriber]))
        self._population.log.hide_erased()
        return receipt

    def erase_many(self, subscribers: Subscribers) -> Erased:
        pseudonyms, earlier = self._pseudonyms(many(subscribers, "subscribers"))
        erased = Erased(self._erase(pseudonyms, earlier), self._count_with_data(pseudonyms.unique(), earlier))
        self._population.log.hide_erased()
        return erased

    def receipt(self, receipt: str) -> Receipt:
        return self._receipt(self._ledger.erasure(receipt.strip()))

    def _pseudonyms(self, subscribers: Sequence[str]) -> tuple[pl.Series, pl.DataFrame]:
        """Each one's pseudonym, and (subscriber, pseudonym) for what else they may be stored under."""
        ids = checked_ids(subscribers)
        pseudonyms = self._population.pseudonyms.of_column(ids).alias("subscriber")
        earlier = self._population.pseudonyms.earlier(ids)
        return pseudonyms, earlier.select("pseudonym", subscriber=pseudonyms.gather(earlier["row"]))

    def _suppress(self, pseudonyms: pl.Series, earlier: pl.DataFrame, state: Literal["withdrawn", "erased"]) -> int:
        with self._ledger.database.transaction():
            changed = self._ledger.record(pseudonyms, state)
            if self._ledger.record(earlier["pseudonym"], state):
                self._ledger.reopen(earlier["subscriber"].unique())
        LedgerCopy(self._population.settings, self._ledger).reconcile()
        return changed

    def _erase(self, pseudonyms: pl.Series, earlier: pl.DataFrame) -> list[Receipt]:
        self._suppress(pseudonyms, earlier, "erased")
        receipts = [self._receipt(self._ledger.entry(pseudonym)) for pseudonym in pseudonyms]
        with self._ledger.database.transaction():
            for receipt in receipts:
                self._audit.record("privacy erase", receipt=receipt.receipt)
        return receipts

    def _receipt(self, entry: Entry | None) -> Receipt:
        if entry is None:
            raise NotFoundError("no erasure has this receipt")
        erased_at = from_microseconds(entry.changed)
        number = receipt_number(entry.subscriber, erased_at)
        return Receipt(number, erased_at, self._purges.first_to_cover(entry.revision))

    def _count_with_data(self, pseudonyms: pl.Series, earlier: pl.DataFrame) -> int:
        own = pseudonyms.to_frame().select(pseudonym="subscriber", subscriber="subscriber")
        wanted, log = pl.concat([own, earlier]), self._population.log
        found = [self._population.notes.known_among(wanted["pseudonym"])]
        for area in get_args(Area):
            rows = log.scan(area, with_suppressed=True).select("subscriber")
            rows = rows.filter(pl.col("subscriber").is_in(wanted["pseudonym"].implode()))
            found.append(rows.unique().collect(engine="streaming").to_series())
        return wanted.filter(pl.col("pseudonym").is_in(pl.concat(found).implode()))["subscriber"].n_unique()

    def _record(self, action: str, pseudonyms: pl.Series) -> None:
        self._audit.record(action, pseudonyms[0] if len(pseudonyms) == 1 else "", subscribers=len(pseudonyms))


def _times(times: list[datetime | None]) -> pl.Series:
    return pl.Series([time and microseconds(time) for time in times], dtype=pl.Int64)
