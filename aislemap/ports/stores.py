"""Stores, and the rules that find their item IDs in URLs."""

from typing import TYPE_CHECKING, Literal, Protocol

from aislemap.formats.hosts import covering_domain, host_of
from aislemap.settings import Section

if TYPE_CHECKING:
    import polars as pl

STORE_NAME = r"[a-z0-9][a-z0-9._-]{0,63}"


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
    id: str = ""
    rules: list[Rule] = []  # noqa: RUF012
    name: str = ""
    aliases: list[str] = []  # noqa: RUF012 - other names that catalogues give it
    id_prefix: str = ""  # may stand before an ID, and is not part of it
    upper_case: bool = False
    item_url: str = ""
    no_item: list[str] = []  # noqa: RUF012 - example URLs
    link_parameters: list[str] = []  # noqa: RUF012 - the query parameters that tell its items' links apart

    @property
    def by_link(self) -> bool:
        """Whether its items are found by the links that the catalogue holds, for want of rules."""
        return not self.rules

    def normal_ids(self, item_ids: "pl.Series") -> "pl.Series":
        """IDs as events and the labeler spell them."""
        if self.id_prefix:
            item_ids = item_ids.str.replace(f"^(?i:{self.id_prefix})(.)", "$1")
        return item_ids.str.to_uppercase() if self.upper_case else item_ids

    def impossible_ids(self, normal_ids: "pl.Series") -> "pl.Series":
        """Marks the IDs that no URL of the store could give."""
        return ~normal_ids.str.contains("" if self.by_link else f"^(?i:{self.id})$")


class StoreRules(Protocol):
    def all(self) -> dict[str, Store]:
        """By name, in order."""

    def resolve(self, name_or_host: str) -> Store:
        """The store with this name, alias or host; or else a new one, which `put` has yet to keep."""
        stores, given = self.all().values(), name_or_host.strip().lower()
        host = host_of(given).removeprefix("www.")
        named = [store for store in stores if given in (store.name, *map(str.lower, store.aliases))]
        hosting = [store for store in stores if covering_domain(f"www.{host}", store.domains)]
        return next(iter(named + hosting), Store([host] if "." in host else [], name=host or given))

    def put(self, store: Store) -> None:
        """Checks the store, and sets it for every replica. It replaces a shipped store of the same name."""

    def remove(self, name: str) -> None:
        """Takes back a `put`."""
