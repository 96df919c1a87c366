"""Store rules: shipped in stores/, set through the API and kept in the database, or files in the home's stores/."""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import msgspec

from aislemap.errors import BadInputError, LimitError, NotFoundError
from aislemap.formats.hosts import host_of
from aislemap.ports.stores import STORE_NAME, Store, StoreRules
from aislemap.settings import Settings, read_toml
from aislemap.storage.database import open_database
from aislemap.storage.documents import Documents
from aislemap.storage.filesystem import check_format

MAX_RULES = 200
_FORMAT = 1


class _Stored(msgspec.Struct):
    format: int
    store: msgspec.Raw


class EmbeddedStoreRules(StoreRules):
    """Of stores with one name, a file in the home outranks the database, which outranks what is shipped."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._folder = settings, settings.home / "stores"
        self._documents = Documents(settings, "store")

    def all(self) -> dict[str, Store]:
        stored = {name: _decoded(name, document.body) for name, document in self._documents.all().items()}
        return _without_rivals({**shipped_stores(), **stored, **_read_folder(self._folder)})

    def revision(self) -> object:
        """Changes whenever a store does."""
        return self._documents.revision(), [(path, path.stat().st_mtime_ns) for path in self._folder.glob("*.toml")]

    def put(self, store: Store) -> None:
        store = checked_store(store, f"the store {store.name}")
        if store.rules:
            _check_examples(store)
        with open_database(self._settings).transaction():
            stores = self.all()
            if stores.get(store.name) == store:
                return
            if store.name in _read_folder(self._folder):
                raise BadInputError(f"the store {store.name} is a file in {self._folder}: change or remove that file")
            _without_rivals({**stores, store.name: store})
            self._documents.put(store.name, msgspec.json.encode({"format": _FORMAT, "store": store}))

    def remove(self, name: str) -> None:
        if not self._documents.get(name):
            raise NotFoundError(f"no store {name} was set or imported; a file in {self._folder} is removed by hand")
        self._documents.put(name, None)


@cache
def shipped_stores() -> Mapping[str, Store]:
    return _read_folder(Path(__file__).parent / "stores")


def read_store(path: Path) -> Store:
    """The file's name is the store's."""
    return checked_store(msgspec.structs.replace(read_toml(path, Store), name=path.stem.lower()), str(path))


def checked_store(store: Store, origin: str) -> Store:
    domains = [domain.strip().lower() for domain in store.domains]
    if not re.fullmatch(STORE_NAME, store.name):
        raise BadInputError(f"{origin}: a store's name has only letters, digits, dots, - and _")
    if not domains or not all(domain and host_of(domain) == domain for domain in domains):
        raise BadInputError(f"{origin}: `domains` lists bare domains such as example.com")
    if len(store.rules) > MAX_RULES:
        raise LimitError(f"{origin}: a store has at most {MAX_RULES} rules")
    if bool(store.rules) != bool(store.id):
        raise BadInputError(f"{origin}: give both `id` and `rules`, or neither if items are found by their links")
    for number, rule in enumerate(store.rules, 1):
        ways = rule.path.count("{id}") + bool(rule.keys) + bool(rule.each)
        if ways != (rule.kind != "none") or (rule.each and rule.each.count("{id}") != 1):
            raise BadInputError(
                f"{origin}, rule {number}: give one of `keys`, a `path` with {{id}}, or `each` with {{id}}"
            )
        if rule.kind == "wrapper" and not rule.keys:
            raise BadInputError(f"{origin}, rule {number}: a wrapper needs the `keys` that hold its target")
    return msgspec.structs.replace(store, domains=domains)


def _check_examples(store: Store) -> None:
    from extractor_svc.extractor import Extractor

    # The front page stands in where there is no example, so that the patterns are compiled.
    examples = dict.fromkeys(store.no_item, "") | {
        url: ids for rule in store.rules for url, ids in rule.examples.items()
    }
    found = Extractor({store.name: store}).extract([*examples, f"{store.domains[0]}/"])["item_ids"].list.join(",")
    for (url, expected), item_ids in zip(examples.items(), found, strict=False):
        if item_ids != expected:
            raise BadInputError(f"the store {store.name}: its example {url} gives {item_ids!r}, not {expected!r}")


def _read_folder(folder: Path) -> dict[str, Store]:
    return {store.name: store for store in map(read_store, sorted(folder.glob("*.toml")))}


def _decoded(name: str, body: bytes) -> Store:
    stored = msgspec.json.decode(body, type=_Stored)
    check_format(f"the store {name}", stored.format, _FORMAT)
    return msgspec.json.decode(stored.store, type=Store)


def _without_rivals(stores: Mapping[str, Store]) -> dict[str, Store]:
    owners: dict[str, str] = {}
    for store in stores.values():
        for domain in store.domains:
            if owners.setdefault(domain, store.name) != store.name:
                raise BadInputError(f"the stores {owners[domain]} and {store.name} both claim {domain}")
    return dict(sorted(stores.items()))
