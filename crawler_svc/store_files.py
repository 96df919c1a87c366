"""Store files: where a store's categories, lists and items are, and how to read them."""

import re
from decimal import Decimal
from pathlib import Path
from typing import Literal

import msgspec

from aislemap.errors import BadInputError
from aislemap.formats.hosts import covering_domain
from aislemap.settings import Section, Settings, read_toml
from aislemap.storage.documents import Documents
from crawler_svc.pages.page import check_selector

SHIPPED = Path(__file__).with_name("stores")
OWN_FOLDER = "crawler/stores"  # in the home


class Level(Section, frozen=True):
    each: str  # the elements of this level, inside one of the level above
    name: str = ""  # where its name is; by default, all its text
    link: str = ""  # where the link to its list is; by default, it is the link


class Categories(Section, frozen=True):
    url: str
    levels: tuple[Level, ...]
    skip: tuple[str, ...] = ()  # names that are no category
    list_id: str = ""  # a pattern whose group takes a list's ID from its link; other links are left out


class Lists(Section, frozen=True):
    each: str  # an item's tile; with `script`, the dotted path to the items
    url: str = "{link}"  # of the first page, or with {page} or {offset} of any; also takes {id}
    script: str = ""  # the JavaScript variable that holds the list as JSON
    id: str = ""
    link: str = ""
    title: str = ""
    price: str = ""
    next: str = ""  # the link to the next page, where it is not plain to see
    first_page: int = 1
    page_size: int = 0  # for {offset}
    max_pages: int = 0  # the most that the store shows of one list
    price_filter: str = ""  # query parameters with {low} and {high}, to get past max_pages
    price_step: Decimal = Decimal("0.01")


class ItemPage(Section, frozen=True):
    breadcrumb: str = ""  # with none, item pages are not fetched and the list gives the category
    levels: int = 0  # how many of the crumbs are categories; by default, all
    landmark: str = ""  # an element that only this store's pages have
    title: str = ""
    brand: str = ""
    price: str = ""


class StoreFile(Section, frozen=True):
    domains: tuple[str, ...]  # each covers its subdomains; the crawl stays within them
    categories: Categories
    lists: Lists
    item: ItemPage = ItemPage()

    def covers(self, host: str) -> bool:
        return bool(covering_domain(host, self.domains))


class _Moved(msgspec.Struct):
    file: StoreFile
    format: Literal[1] = 1


class StoreFiles:
    """By store: the shipped ones, then those that a move put in the database, then the home's. The last counts."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def all(self) -> dict[str, StoreFile]:
        return _read_folder(SHIPPED) | self.own()

    def own(self) -> dict[str, StoreFile]:
        moved = {store: msgspec.json.decode(kept.body, type=_Moved).file for store, kept in self._moved().all().items()}
        return moved | _read_folder(self._settings.home / OWN_FOLDER)

    def adopt(self, other: Settings) -> None:
        """Keeps the files of another home, for replicas that have none."""
        for store, file in StoreFiles(other).own().items():
            self._moved().put(store, msgspec.json.encode(_Moved(file)))

    def _moved(self) -> Documents:
        return Documents(self._settings, "crawler store")


def _read_folder(folder: Path) -> dict[str, StoreFile]:
    return {path.stem: _checked(read_toml(path, StoreFile), str(path)) for path in sorted(folder.glob("[!.]*.toml"))}


def _checked(store: StoreFile, origin: str) -> StoreFile:
    lists, item = store.lists, store.item
    if not store.domains or not store.categories.levels:
        raise BadInputError(f"{origin}: domains and categories.levels cannot be empty")
    if not (lists.id or lists.link):
        raise BadInputError(f"{origin}: lists needs an id or a link")
    elements = [*(level.each for level in store.categories.levels), item.breadcrumb, item.landmark]
    values = [*(part for level in store.categories.levels for part in (level.name, level.link)), lists.next]
    values += [item.title, item.brand, item.price]
    if not lists.script:
        elements.append(lists.each)
        values += [lists.id, lists.link, lists.title, lists.price]
    for selector in filter(None, elements + values):
        check_selector(selector, origin, elements=selector in elements)
    try:
        lists.url.format(link="", id="", page=0, offset=0)
        lists.price_filter.format(low="", high="")
        if store.categories.list_id and re.compile(store.categories.list_id).groups != 1:
            raise BadInputError(f"{origin}: list_id needs one group")
    except (KeyError, IndexError, ValueError, AttributeError, re.error) as error:
        raise BadInputError(f"{origin}: a template or pattern is wrong at {error}") from error
    return store
