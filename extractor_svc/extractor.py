"""From a URL to its store and item IDs. The host picks the store, and only that store's rules run."""

import io
import re
from collections.abc import Iterable, Mapping, Sequence
from urllib.parse import unquote

import numpy as np
import polars as pl

from aislemap.ports.stores import Store
from extractor_svc.hosts import HostTable
from extractor_svc.items import ItemFinder
from extractor_svc.kernel import memory as m
from extractor_svc.sieve import Format, Full, Sieve

MAX_WRAPPERS = 3
NO_STORE = -1
_URL_A_LINE = Format(m.DELIMITED, separator=0, fields=1, columns=[0] + [None] * (m.COLUMNS - 1))


class Extractor:
    """`sensitive` domains and categorised `sites` join the stores' domains, so that one look-up finds them all."""

    def __init__(
        self, stores: Mapping[str, Store], sensitive: Iterable[str] = (), sites: pl.Series | None = None
    ) -> None:
        self.store_names = list(stores)
        self._finders = [ItemFinder(store) for store in stores.values()]
        store_of = {domain: number for number, store in enumerate(stores.values()) for domain in store.domains}
        is_sensitive = dict.fromkeys(sensitive, True)
        known = sorted({*store_of, *is_sensitive})
        sites = pl.Series(dtype=pl.String) if sites is None else sites
        # Only a site that shares its last labels with a known domain can lie above or below one.
        tail = r"([^.]+\.)?[^.]+$"
        tails = [re.search(tail, domain).group() for domain in known]  # type: ignore[union-attr]
        related = sites.str.extract(tail, 0).is_in(tails).to_numpy() if len(sites) else np.zeros(0, bool)
        site_of = dict(zip(sites.filter(related), np.flatnonzero(related).tolist(), strict=True))
        known = sorted({*known, *site_of})
        unrelated = np.flatnonzero(~related)

        self.hosts = HostTable(pl.concat([pl.Series(known, dtype=pl.String), sites.gather(unrelated)]))
        self.store_of_code = np.full(len(known) + len(unrelated), NO_STORE, np.int16)
        self.store_of_code[: len(known)] = [_inherited(domain, store_of, NO_STORE) for domain in known]
        self.sensitive_code = np.zeros(len(self.store_of_code), bool)
        self.sensitive_code[: len(known)] = [_inherited(domain, is_sensitive, False) for domain in known]
        self.site_of_code = np.concatenate([[_inherited(domain, site_of, -1) for domain in known], unrelated])

    def extract(self, urls: Sequence[str]) -> pl.DataFrame:
        """`store` and `item_ids` for each URL, in order. The store is null where the URL names no item."""
        items = self._items_of_text(urls, MAX_WRAPPERS)
        found = items.group_by("row").agg(pl.col("store").first(), item_ids="item_id")
        return (
            pl.DataFrame({"row": pl.int_range(len(urls), dtype=pl.UInt32, eager=True)})
            .join(found, on="row", how="left", maintain_order="left")
            .select("store", pl.col("item_ids").fill_null([]))
        )

    def items(self, store: int, urls: pl.Series, wrappers: int = MAX_WRAPPERS) -> pl.DataFrame:
        """(row, item_id, kind) of one store's URLs, as the sieve wrote them."""
        found = self._finders[store].find(urls)
        is_wrapper = found["kind"] == "wrapper"
        if not is_wrapper.any():
            return found
        wrapped, found = found.filter(is_wrapper), found.filter(~is_wrapper)
        if not wrappers:
            return found
        targets = list(map(_target, urls.gather(wrapped["row"]), wrapped["item_id"]))
        inner = self._items_of_text(targets, wrappers - 1).filter(store=self.store_names[store]).drop("store")
        return pl.concat([found, inner.with_columns(row=wrapped["row"].gather(inner["row"]))])

    def _items_of_text(self, urls: Sequence[str], wrappers: int) -> pl.DataFrame:
        text = "\n".join(url.replace("\n", " ") for url in urls).replace("\0", " ").encode(errors="replace")
        sieve = Sieve(self.hosts)
        sieve.use(_URL_A_LINE)
        found = [pl.DataFrame(schema={"row": pl.UInt32, "item_id": pl.String, "kind": pl.String, "store": pl.String})]

        def take() -> None:
            records = sieve.take()
            stores = self.store_of_code[records["code"].to_numpy()]
            for store in np.unique(stores[stores != NO_STORE]).tolist():
                chosen = records.filter(stores == store)
                items = self.items(store, chosen["url"], wrappers)
                rows = (chosen["line"].gather(items["row"]) - 1).cast(pl.UInt32)
                found.append(items.with_columns(row=rows, store=pl.lit(self.store_names[store])))

        for signal in sieve.sift(io.BytesIO(text)):
            if isinstance(signal, Full):
                take()
        take()
        return pl.concat(found)


def _inherited(domain: str, values: Mapping[str, int], default: int) -> int:
    while domain and domain not in values:
        domain = domain.partition(".")[2]
    return values.get(domain, default)


def _target(wrapper: str, escaped: str) -> str:
    target = escaped
    for _ in range(MAX_WRAPPERS):
        if not re.match(r"(?i)(https?:)?//|/", target):
            target = unquote(target)
    if target == escaped and "?" not in target:
        target = unquote(target.partition("&")[0])
    return wrapper.partition("/")[0] + target if re.match("/[^/]", target) else target
