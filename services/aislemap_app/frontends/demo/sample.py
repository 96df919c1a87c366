"""Writes the demo's input files, from sample.toml and a fixed seed: a catalogue, a consent list and proxy logs."""

import random
from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from aislemap.ports.stores import Store
from aislemap.settings import Section, read_toml

BASE_STORE, CRAWLED_STORE = "amazon", "jd"
WEEKS = 4
SUBSCRIBERS = 1200
_ITEMS_A_SHELF = 8
_ID_PATTERNS = {"amazon": "B0{:08d}", "ebay": "2550{:08d}", "jd": "1000{:08d}"}
_OTHER_SITES = ("news.example", "video.example", "mail.example", "maps.example")
_WEEK_SECONDS = 7 * 24 * 3600


class Kind(Section, frozen=True):
    names: tuple[str, str]
    brands: list[str]
    traits: list[str]
    amazon: str = ""
    ebay: str = ""
    jd: str = ""


class Journey(Section, frozen=True):
    steps: list[str]
    weight: float
    growth: float


class World(Section, frozen=True):
    kinds: dict[str, Kind]
    journeys: list[Journey]


class Item(NamedTuple):
    store: str
    item_id: str
    category: str
    title: str
    price: int


class Sample:
    def __init__(self, folder: Path, stores: Mapping[str, Store]) -> None:
        self.catalog, self.corpus, self.consent = folder / "catalog.tsv", folder / "titles.txt", folder / "consent.txt"
        self.logs = [folder / f"access-week-{week + 1}.log" for week in range(WEEKS)]
        self._stores, self._random = stores, random.Random(2017)
        self.world = read_toml(Path(__file__).with_name("sample.toml"), World)
        self._numbers = iter(self._random.sample(range(10**7, 10**8), 10_000))
        self._shelves = {
            (name, store): [self._item(kind, store) for _ in range(_ITEMS_A_SHELF)]
            for name, kind in self.world.kinds.items()
            for store in _ID_PATTERNS
            if getattr(kind, store)
        }
        # The catalogue lacks two kinds of item: those that appear in the last week, and a few that were never listed.
        self.new_items = {name: self._item(kind, CRAWLED_STORE) for name, kind in self.world.kinds.items() if kind.jd}
        self._unlisted = {name: self._item(kind, "ebay") for name, kind in self.world.kinds.items() if kind.ebay}
        subscribers = [f"10.20.{number // 250}.{number % 250 + 1}" for number in range(SUBSCRIBERS)]
        self.refusing = subscribers[9::10]
        self.consenting = sorted(set(subscribers) - set(self.refusing))
        self.sessions: defaultdict[str, list[Journey]] = defaultdict(list)

        folder.mkdir()
        items = [item for shelf in self._shelves.values() for item in shelf]
        _write(self.catalog, ["\t".join(map(str, row)) for row in [Item._fields, *items]])
        _write(self.corpus, list(self._corpus(items)))
        _write(self.consent, self.consenting)
        tastes = {subscriber: self._random.choice(self.world.journeys) for subscriber in subscribers}
        today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
        for week, path in enumerate(self.logs):
            start = (today - timedelta(weeks=WEEKS - week)).timestamp()
            _write(path, sorted(line for pair in tastes.items() for line in self._week(*pair, week, start)))

    def _item(self, kind: Kind, store: str) -> Item:
        pick = self._random.choice
        name = kind.names[store == CRAWLED_STORE]
        title = f"{pick(kind.brands)} {pick('AMSX')}{self._random.randint(2, 9)} {pick(kind.traits)} {name}"
        item_id = _ID_PATTERNS[store].format(next(self._numbers))
        return Item(store, item_id, getattr(kind, store), title, self._random.randint(5, 400))

    def _corpus(self, items: list[Item]) -> Iterator[str]:
        """Each level of an item's path beside its title, so that levels which hold like titles get like vectors."""
        for item in items:
            yield from (f"{level} {item.title}" for level in item.category.split(" > "))

    def _week(self, subscriber: str, taste: Journey, week: int, start: float) -> Iterator[str]:
        chance, journeys = self._random.random, self.world.journeys
        weights = [each.weight * each.growth**week * (4 if each is taste else 1) for each in journeys]
        for journey in self._random.choices(journeys, weights, k=self._random.randint(0, 3)):
            self.sessions[subscriber].append(journey)
            time = start + chance() * (_WEEK_SECONDS - 3600)
            for url in self._session(journey, week):
                time += 10 + 110 * chance()
                yield _squid_line(time, subscriber, url)
        for _ in range(self._random.randint(2, 12)):
            host = self._random.choice(("www.amazon.com", *_OTHER_SITES * 2))
            yield _squid_line(start + chance() * _WEEK_SECONDS, subscriber, f"{host}:443")

    def _session(self, journey: Journey, week: int) -> Iterator[str]:
        chance = self._random.random
        if chance() < 0.3:
            yield "https://www.amazon.com/s?k=offers"
        strayed = [
            self._random.choice(list(self.world.kinds)) if chance() < 0.2 else name for name in journey.steps[1:]
        ]
        for name in journey.steps[:1] + strayed:
            store = self._random.choice([store for store in _ID_PATTERNS if (name, store) in self._shelves])
            item = self._shelves[name, store][int(_ITEMS_A_SHELF * chance() ** 2)]
            if store == CRAWLED_STORE and week == WEEKS - 1 and chance() < 0.2:
                item = self.new_items[name]
            elif store == "ebay" and chance() < 0.03:
                item = self._unlisted[name]
            yield self._stores[store].item_url.format(id=item.item_id)
            if chance() < 0.25:
                return


def _squid_line(time: float, subscriber: str, url: str) -> str:
    request = f"TCP_MISS/200 5120 GET {url}" if "://" in url else f"TCP_TUNNEL/200 5120 CONNECT {url}"
    return f"{time:.3f}    120 {subscriber} {request} - HIER_DIRECT/192.0.2.1 -"


def _write(path: Path, lines: list[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
