"""Cleans live actions. Each one ends in a named outcome, and only what a profile needs of it is stored."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit

import msgspec
import polars as pl

from aislemap.ports.labeler import ITEM_ID, LABEL_SCHEMA, STORE_NAME
from aislemap.ports.profile import KEYWORD, SESSION_PREFIX, Collected, LiveAction
from aislemap.privacy.sensitive import Sensitivity
from profile_svc import evidence
from profile_svc.notes import Note, microseconds
from profile_svc.population import MAX_ID_CHARACTERS, Population

Item = tuple[str, str]
"""A store and an item ID."""
FindItems = Callable[[Sequence[str]], list[Item | None]]
"""The one item that each URL shows, if any."""
LookUp = Callable[[str, pl.Series], pl.DataFrame]
"""The labeler's `look_up`."""

MAX_URL_CHARACTERS = 16_384
MAX_TERMS_CHARACTERS = 200
_BATCH = 2000
_EARLIEST = datetime(1990, 1, 1, tzinfo=UTC)
_CLOCK_ERROR = timedelta(days=1)
_NOT_A_PAGE = re.compile(r"\.(a?png|avif|bmp|css|gif|ico|jpe?g|m?js|mp[34]|svg|swf|tiff?|ttf|webm|webp|woff2?)$", re.I)
# An e-mail address, or as many digits as a telephone, card or identity number has.
_PERSONAL = re.compile(r"\w@[\w-]+\.\w|\d(?:[ -]?\d){9}")
_URL_LIKE = re.compile(r"://|[?#]")


class _Visit(NamedTuple):
    """An action that is complete and has consent."""

    action: LiveAction
    time: datetime
    subscriber: str
    session: str | None
    url: SplitResult


class _Labelled(NamedTuple):
    category: str
    label_id: str
    label: str
    taxonomy_version: int


class Collector:
    def __init__(self, population: Population, find_items: FindItems, look_up: LookUp) -> None:
        self._population = population
        self._find_items = find_items
        self._look_up = look_up

    def collect(self, actions: Iterable[LiveAction]) -> Collected:
        outcomes: Counter[str] = Counter()
        remaining = iter(actions)
        while batch := list(islice(remaining, _BATCH)):
            admitted = [self._admitted(action) for action in batch]
            outcomes.update(outcome for outcome in admitted if isinstance(outcome, str))
            notes = self._notes([visit for visit in admitted if isinstance(visit, _Visit)])
            outcomes["sensitive"] += notes.count(None)
            if kept := [note for note in notes if note]:
                stored = self._population.notes.add(kept)
                outcomes.update({True: "stored", False: "duplicate", None: "no_consent"}[one] for one in stored)
        return Collected(**outcomes)

    def _admitted(self, action: LiveAction) -> _Visit | str:
        try:
            url = urlsplit(action.url.strip())
            msgspec.json.encode(action)
        except ValueError:
            return "incomplete"
        time = action.time and (action.time if action.time.tzinfo else action.time.replace(tzinfo=UTC))
        if not time or not _EARLIEST < time < datetime.now(UTC) + _CLOCK_ERROR or not _is_complete(action):
            return "incomplete"
        of, ledger = self._population.pseudonyms.of, self._population.ledger
        session = of(SESSION_PREFIX + action.session.strip()) if action.session.strip() else None
        subscriber = of(action.user) if action.user.strip() or not session else session
        state = ledger.state(subscriber) or ("granted" if action.consented and subscriber == session else None)
        if state != "granted" or (session and ledger.suppresses(session)):
            return "no_consent"
        return "not_a_page" if _NOT_A_PAGE.search(url.path) else _Visit(action, time, subscriber, session, url)

    def _notes(self, visits: list[_Visit]) -> list[Note | None]:
        """None stands for a sensitive action."""
        labels, rules = self._population.labels, self._population.labels.sensitivity()
        urls = list({visit.action.url for visit in visits if visit.action.url and not _named_item(visit.action)})
        found = dict(zip(urls, self._find_items(urls), strict=True)) if urls else {}
        items = [_named_item(visit.action) or found.get(visit.action.url) for visit in visits]
        labelled = self._labels({item for item in items if item})
        labels.add(one[1:] for one in labelled.values())
        named = labels.resolve(visit.action.category for visit in visits if visit.action.category)
        tree = labels.tree()
        notes: list[Note | None] = []
        for visit, item in zip(visits, items, strict=True):
            known = labelled.get(item) if item else None
            code = tree.codes[known.label_id] if known else named.get(visit.action.category)
            withheld = (code is not None and not tree.shown[code]) or _is_sensitive(rules, visit, known)
            notes.append(None if withheld else _note(visit, item, code))
        return notes

    def _labels(self, items: set[Item]) -> dict[Item, _Labelled]:
        labelled: dict[Item, _Labelled] = {}
        for store in {store for store, _ in items}:
            item_ids = [item_id for own, item_id in items if own == store]
            rows = self._look_up(store, pl.Series(item_ids)).select(LABEL_SCHEMA.names()).iter_rows()
            labelled |= {
                (store, item_id): _Labelled(*row) for item_id, row in zip(item_ids, rows, strict=True) if row[1]
            }
        return labelled


def is_private(rules: Sensitivity, text: str) -> bool:
    """Whether free text must not be kept beside a pseudonym."""
    return bool(text) and (bool(_PERSONAL.search(text)) or rules.mentions(text))


def _named_item(action: LiveAction) -> Item | None:
    store, item_id = action.store.strip().lower(), action.item_id.strip()
    return (store, item_id) if re.fullmatch(STORE_NAME, store) and re.fullmatch(ITEM_ID, item_id) else None


def _is_complete(action: LiveAction) -> bool:
    short = (action.user, action.session, action.title, action.page, action.store, action.item_id, action.category)
    about = action.terms if action.action == "search" else action.url or action.page or action.category
    return (
        action.action in evidence.LIVE_ACTIONS
        and bool(action.user.strip() or action.session.strip())
        and bool(about.strip() or (action.action != "search" and _named_item(action)))
        and math.isfinite(action.dwell_seconds)
        and action.dwell_seconds >= 0
        and max(map(len, short)) <= MAX_ID_CHARACTERS
        and len(action.url) <= MAX_URL_CHARACTERS
        and len(action.terms) <= MAX_TERMS_CHARACTERS
    )


def _is_sensitive(rules: Sensitivity, visit: _Visit, known: _Labelled | None) -> bool:
    action = visit.action
    if any(host and rules.covers_host(host) for host in (visit.url.hostname, action.store)):
        return True
    if rules.is_sensitive(action.category) or is_private(rules, action.terms):
        return True
    if known:
        # The catalogue is exact, whereas a title may name the whole department.
        return rules.is_sensitive(known.category)
    return any(text and rules.mentions(text) for text in (action.title, action.page, unquote(visit.url.path)))


def _note(visit: _Visit, item: Item | None, label: int | None) -> Note:
    action = visit.action
    page = action.page.strip()
    if _URL_LIKE.search(page) or _PERSONAL.search(page) or (action.user.strip() or "\0") in re.split("[/:]", page):
        page = ""
    dwell = min(action.dwell_seconds, evidence.MAX_DWELL_SECONDS) if action.action == "view" else 0.0
    terms = " ".join(action.terms.lower().split()) if action.action == "search" else None
    return Note(
        subscriber=visit.subscriber,
        session=visit.session,
        time=microseconds(visit.time),
        action=action.action,
        page=page or (item and ":".join(item)) or None,
        store=item[0] if item else visit.url.hostname,
        item_id=item[1] if item else None,
        label=label,
        attribute=terms and KEYWORD,
        value=terms,
        dwell=dwell,
        score=evidence.LIVE_ACTIONS[action.action] * float(evidence.dwell_factor(dwell)),
    )
