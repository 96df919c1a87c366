"""From a URL to its store and item IDs. The host picks the store, and only that store's rules run."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
import polars as pl

from aislemap.formats.arguments import many
from aislemap.formats.hosts import parent_domains
from aislemap.ports.labeler import Labeler
from aislemap.ports.stores import Store
from extractor_svc.hosts import HostTable
from extractor_svc.item_labels import linked_items
from extractor_svc.items import ItemFinder
from extractor_svc.reading.urls import read_urls

MAX_WRAPPERS = 3
NO_STORE = -1
_ESCAPES = {f"%{code:02x}": chr(code) for code in range(32, 127)}
_URL_START = "^(?i:https?:)?/"
_FOUND = pl.Schema({"row": pl.UInt32(), "item_id": pl.String(), "store": pl.String()})


class Extractor:
    def __init__(
        self, stores: Mapping[str, Store], sensitive: Iterable[str] = (), labeler: Callable[[], Labeler] | None = None
    ) -> None:
        """`sensitive` domains join the stores', so that one look-up finds both. `extract` opens `labeler` for links."""
        self.stores, self.store_names = list(stores.values()), list(stores)
        self.store_of_domain = {domain: store.name for store in self.stores for domain in store.domains}
        self._finders, self._open_labeler = [ItemFinder(store) for store in self.stores], labeler
        sensitive = set(sensitive)
        domains = sorted({*self.store_of_domain, *sensitive})
        self.hosts = HostTable(domains)
        # The last place is that of the code -1, of a host that the table lacks.
        self.store_of_code = np.array([*map(self.store_number, domains), NO_STORE], np.int16)
        self.sensitive_code = np.array(
            [*(not sensitive.isdisjoint(parent_domains(domain)) for domain in domains), False]
        )

    def extract(self, urls: Sequence[str]) -> pl.DataFrame:
        """`store` and `item_ids` for each URL, in order. The store is null where the URL names no item."""
        records = read_urls(_texts(many(urls, "urls")), self.hosts)
        numbers, found = self.store_of_code[records["code"].to_numpy()], [_FOUND.to_frame()]
        for number in np.unique(numbers[numbers != NO_STORE]).tolist():
            chosen, store = records.filter(numbers == number), self.stores[number]
            items = self._linked(store, chosen["url"]) if store.by_link else self.items(number, chosen["url"])
            found.append(
                items.select(row=chosen["row"].gather(items["row"]), item_id="item_id", store=pl.lit(store.name))
            )
        by_url = pl.concat(found).group_by("row").agg(pl.col("store").first(), item_ids="item_id")
        return (
            pl.DataFrame({"row": pl.int_range(len(urls), dtype=pl.UInt32, eager=True)})
            .join(by_url, on="row", how="left", maintain_order="left")
            .select("store", pl.col("item_ids").fill_null([]))
        )

    def items(self, store: int, urls: pl.Series, wrappers: int = MAX_WRAPPERS) -> pl.DataFrame:
        """(row, item_id, kind) by one store's rules, of URLs as the reader spells them."""
        found = self._finders[store].find(urls)
        is_wrapper = found["kind"] == "wrapper"
        if not is_wrapper.any():
            return found
        wrapped, found = found.filter(is_wrapper), found.filter(~is_wrapper)
        if not wrappers:
            return found
        targets = read_urls(_targets(urls.gather(wrapped["row"]), wrapped["item_id"]), self.hosts)
        targets = targets.filter(self.store_of_code[targets["code"].to_numpy()] == store)
        inner = self.items(store, targets["url"], wrappers - 1)
        return pl.concat([found, inner.with_columns(row=wrapped["row"].gather(targets["row"].gather(inner["row"])))])

    def _linked(self, store: Store, urls: pl.Series) -> pl.DataFrame:
        if not self._open_labeler:
            return _FOUND.to_frame()
        return linked_items(self._open_labeler(), store, urls).filter(~pl.col("item_id").str.starts_with("/"))

    def store_number(self, host: str) -> int:
        name = next(filter(None, map(self.store_of_domain.get, parent_domains(host))), None)
        return self.store_names.index(name) if name else NO_STORE


def _texts(urls: Sequence[str]) -> pl.Series:
    try:
        return pl.Series(urls, dtype=pl.String)
    except UnicodeEncodeError:  # half of a surrogate pair
        return pl.Series([url.encode(errors="replace").decode() for url in urls])


def _targets(wrappers: pl.Series, escaped: pl.Series) -> pl.Series:
    """The URL that each wrapper's value stands for, however often it was escaped."""

    def unescaped(texts: pl.Series) -> pl.Series:
        return texts.str.replace_many(_ESCAPES, ascii_case_insensitive=True)

    # A plain target with no query of its own ends where the wrapper's next parameter starts.
    ends_early = escaped.str.contains(_URL_START) & ~escaped.str.contains("?", literal=True)
    targets = (
        unescaped(escaped.str.splitn("&", 2).struct[0]).zip_with(ends_early, escaped) if ends_early.any() else escaped
    )
    for _ in range(MAX_WRAPPERS):
        if (is_plain := targets.str.contains(_URL_START)).all():
            break
        targets = targets.zip_with(is_plain, unescaped(targets))
    return (wrappers.str.splitn("/", 2).struct[0] + targets).zip_with(targets.str.contains("^/[^/]"), targets)
