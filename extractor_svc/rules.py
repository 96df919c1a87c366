"""Store rules: one TOML file a store, shipped in stores/ or added to the same folder of the home."""

import re
from pathlib import Path
from typing import Literal

import msgspec
import polars as pl

from aislemap.errors import BadInputError
from aislemap.ports.labeler import STORE_NAME
from aislemap.settings import Section, Settings, read_toml


class Rule(Section, frozen=True):
    """Patterns ignore case. `{id}` stands for the store's item ID."""

    kind: Literal["view", "call", "list", "cart", "wrapper", "none"]
    host: str = ""  # matches at the start of the host
    path: str = ""  # matches at the path's start if it begins with /, and otherwise anywhere before the query
    keys: str = ""  # query or JSON keys whose value is the ID, a list of IDs, or a wrapper's target
    each: str = ""  # finds every ID of a URL that names several in some other way
    examples: dict[str, str] = {}  # noqa: RUF012 - URL = comma-joined IDs


class Store(Section, frozen=True):
    domains: list[str]
    id: str
    rules: list[Rule]
    name: str = ""
    aliases: list[str] = []  # noqa: RUF012 - other names that catalogues give it
    id_prefix: str = ""  # may stand before an ID, and is not part of it
    upper_case: bool = False
    item_url: str = ""
    no_item: list[str] = []  # noqa: RUF012 - example URLs

    def normal_ids(self, item_ids: pl.Series) -> pl.Series:
        """IDs as events and the labeler spell them."""
        if self.id_prefix:
            item_ids = item_ids.str.replace(f"^(?i:{self.id_prefix})(.)", "$1")
        return item_ids.str.to_uppercase() if self.upper_case else item_ids


def load_stores(settings: Settings) -> dict[str, Store]:
    """A file in the home replaces the shipped one of the same name."""
    paths = [*(Path(__file__).parent / "stores").glob("*.toml"), *(settings.home / "stores").glob("*.toml")]
    by_name = {path.stem.lower(): path for path in paths}
    stores = {name: _read_store(name, by_name[name]) for name in sorted(by_name)}
    owners: dict[str, str] = {}
    for store in stores.values():
        for domain in store.domains:
            if owners.setdefault(domain, store.name) != store.name:
                raise BadInputError(f"the stores {owners[domain]} and {store.name} both claim {domain}")
    return stores


def _read_store(name: str, path: Path) -> Store:
    store = read_toml(path, Store)
    domains = [domain.strip().lower() for domain in store.domains]
    if not re.fullmatch(STORE_NAME, name):
        raise BadInputError(f"{path}: a store's name has only letters, digits, - and _")
    if not domains or not all(re.fullmatch(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*", domain) for domain in domains):
        raise BadInputError(f"{path}: `domains` lists bare domains such as example.com")
    for number, rule in enumerate(store.rules, 1):
        ways = rule.path.count("{id}") + bool(rule.keys) + bool(rule.each)
        if ways != (rule.kind != "none") or (rule.each and rule.each.count("{id}") != 1):
            raise BadInputError(
                f"{path}, rule {number}: give one of `keys`, a `path` with {{id}}, or `each` with {{id}}"
            )
        if rule.kind == "wrapper" and not rule.keys:
            raise BadInputError(f"{path}, rule {number}: a wrapper needs the `keys` that hold its target")
    return msgspec.structs.replace(store, name=name, domains=domains)
