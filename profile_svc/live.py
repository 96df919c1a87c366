"""Cleans live actions. Each one ends in a named outcome, and only what a profile needs of it is stored."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import msgspec
import polars as pl

from aislemap.formats.hosts import host_of
from aislemap.ports.labeler import ITEM_ID
from aislemap.ports.profile import KEYWORD, SESSION_PREFIX, Collected, LiveAction
from aislemap.ports.stores import STORE_NAME
from aislemap.privacy.identifiers import MAX_ID_CHARACTERS
from aislemap.privacy.instants import microseconds
from aislemap.privacy.sensitive import Sensitivity
from aislemap.privacy.withholding import withheld
from profile_svc import evidence
from profile_svc.category_tags import CategoryTags
from profile_svc.notes import Note
from profile_svc.population import Population

Item = tuple[str, str]
"""A store and an item ID."""
FindItems = Callable[[Sequence[str]], list[Item | None]]
"""Each URL's store, if any, with the one item that it shows or an empty text."""
LookUp = Callable[[str, pl.Series], pl.DataFrame]
"""The labeler's `look_up`."""

MAX_URL_CHARACTERS = 16_384
MAX_TERMS_CHARACTERS = 200
_BATCH = 2000
_PAGE_KEY_DIGITS = 4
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
    host: str
    path: str


class _Labelled(NamedTuple):
    label_id: str
    label: str
    taxonomy_version: int
    is_withheld: bool


class Collector:
    def __init__(self, population: Population, find_items: FindItems, look_up: LookUp) -> None:
        self._population = population
        self._find_items = find_items
        self._look_up = look_up
        self._page_keys = population.pseudonyms.derive("page")
        self.tags = CategoryTags(population)

    def collect(self, actions: Iterable[LiveAction]) -> Collected:
        outcomes: Counter[str] = Counter()
        remaining = iter(actions)
        while batch := list(islice(remaining, _BATCH)):
            admitted = [self._admitted(action) for action in batch]
            visits = [visit for visit in admitted if isinstance(visit, _Visit)]
            outcomes.update(outcome for outcome in admitted if isinstance(outcome, str))
            kept = self._harmless(visits)
            outcomes["sensitive"] += len(visits) - len(kept)
            outcomes.update(self._stored(kept) if kept else ())
        return Collected(**outcomes)

    def _admitted(self, action: LiveAction) -> _Visit | str:
        try:
            path = urlsplit(action.url.strip()).path
            msgspec.json.encode(action)
        except ValueError:
            return "incomplete"
        time = action.time and (action.time if action.time.tzinfo else action.time.replace(tzinfo=UTC))
        if not time or not _EARLIEST < time < datetime.now(UTC) + _CLOCK_ERROR or not _is_complete(action):
            return "incomplete"
        of, ledger = self._population.pseudonyms.of, self._population.ledger
        session = of(SESSION_PREFIX + action.session.strip()) if action.session.strip() else None
        subscriber = of(action.user) if action.user.strip() or not session else session
        # The page speaks only for a session of which the ledger knows nothing.
        is_vouched_for = action.consented and subscriber == session and not ledger.entry(subscriber)
        if not is_vouched_for and (not ledger.allows(subscriber, time) or (session and ledger.suppresses(session))):
            return "no_consent"
        host = host_of(action.url) if "//" in action.url else ""
        return "not_a_page" if _NOT_A_PAGE.search(path) else _Visit(action, time, subscriber, session, host, path)

    def _harmless(self, visits: list[_Visit]) -> list[tuple[_Visit, Note]]:
        labels, rules = self._population.labels, self._population.labels.sensitivity()
        urls = list({visit.action.url for visit in visits if visit.action.url and not _named_item(visit.action)})
        found = dict(zip(urls, self._find_items(urls), strict=True)) if urls else {}
        places = [_place(visit.action, found.get(visit.action.url)) for visit in visits]
        items = [place if place and place[1] else None for place in places]
        labelled = self._labels({item for item in items if item}, rules)
        knowns = [labelled.get(item) if item else None for item in items]
        labels.add(one[:3] for one in labelled.values())
        tagged = self.tags.codes(
            visit.action.category
            for visit, known in zip(visits, knowns, strict=True)
            if visit.action.category and not known
        )
        tree, kept = labels.tree(), []
        for visit, place, known, is_sensitive in zip(
            visits, places, knowns, _sensitive(rules, visits, items, knowns), strict=True
        ):
            code = tree.codes[known.label_id] if known else tagged.get(visit.action.category)
            if not is_sensitive and (code is None or tree.shown[code]):
                kept.append((visit, self._note(visit, place, code)))
        return kept

    def _stored(self, kept: list[tuple[_Visit, Note]]) -> list[str]:
        outcomes, unknown = [], []
        for (visit, note), is_new in zip(kept, self._population.notes.add([note for _, note in kept]), strict=True):
            outcomes.append({True: "stored", False: "duplicate", None: "no_consent"}[is_new])
            if is_new and note.label is None and (tag := visit.action.category.strip()):
                outcomes[-1] = "unknown_category"
                unknown.append(_without_people(tag, visit)[:MAX_TERMS_CHARACTERS])
        self.tags.note_unknown(filter(None, unknown))
        return outcomes

    def _labels(self, items: set[Item], rules: Sensitivity) -> dict[Item, _Labelled]:
        labelled: dict[Item, _Labelled] = {}
        for store in {store for store, _ in items}:
            item_ids = [item_id for own, item_id in items if own == store]
            found = self._look_up(store, pl.Series(item_ids))
            rows = found.select("label_id", "label", "taxonomy_version", pl.Series(withheld(found, rules))).iter_rows()
            labelled |= {
                (store, item_id): _Labelled(*row) for item_id, row in zip(item_ids, rows, strict=True) if row[0]
            }
        return labelled

    def _note(self, visit: _Visit, place: Item | None, label: int | None) -> Note:
        action, (store, item_id) = visit.action, place or (visit.host, "")
        dwell = min(action.dwell_seconds, evidence.MAX_DWELL_SECONDS) if action.action == "view" else 0.0
        terms = " ".join(action.terms.lower().split()) if action.action == "search" else None
        return Note(
            subscriber=visit.subscriber,
            session=visit.session,
            time=microseconds(visit.time),
            action=action.action,
            page=_without_people(action.page.strip(), visit) or (item_id and f"{store}:{item_id}") or None,
            page_key=self._page_key(visit, item_id),
            store=store or None,
            item_id=item_id or None,
            label=label,
            attribute=terms and KEYWORD,
            value=terms,
            dwell=dwell,
            score=evidence.LIVE_ACTIONS[action.action] * float(evidence.dwell_factor(dwell)),
        )

    def _page_key(self, visit: _Visit, item_id: str) -> str:
        """Tells one subscriber's pages apart, and is too short to tell what they were."""
        page = [item_id] if item_id else [visit.action.url, visit.action.page, visit.action.title]
        return self._page_keys.of_many([msgspec.json.encode([visit.subscriber, *page])])[0][:_PAGE_KEY_DIGITS]


def is_private(rules: Sensitivity, text: str) -> bool:
    """Whether free text must not be kept beside a pseudonym."""
    return bool(text) and (bool(_PERSONAL.search(text)) or rules.mentions(text))


def _named_item(action: LiveAction) -> Item | None:
    store, item_id = action.store.strip().lower(), action.item_id.strip()
    return (store, item_id) if re.fullmatch(STORE_NAME, store) and re.fullmatch(ITEM_ID, item_id) else None


def _place(action: LiveAction, in_url: Item | None) -> Item | None:
    """The store, and the item or an empty text. An item that the page names is in the URL's store."""
    store, item_id = action.store.strip().lower(), action.item_id.strip()
    if in_url and re.fullmatch(ITEM_ID, item_id):
        return _named_item(action) or (in_url[0], item_id)
    return _named_item(action) or in_url or ((store, "") if re.fullmatch(STORE_NAME, store) else None)


def _is_complete(action: LiveAction) -> bool:
    short = (action.user, action.session, action.title, action.page, action.store, action.item_id, action.category)
    about = action.terms if action.action == "search" else action.url or action.page or action.category
    return (
        action.action in evidence.LIVE_ACTIONS
        and bool(action.user.strip() or action.session.strip())
        and bool(about.strip() or (action.action != "search" and _named_item(action)))
        and math.isfinite(action.dwell_seconds)
        and action.dwell_seconds >= 0
        and "\0" not in "".join([*short, action.terms])  # PostgreSQL takes no such text
        and max(map(len, short)) <= MAX_ID_CHARACTERS
        and len(action.url) <= MAX_URL_CHARACTERS
        and len(action.terms) <= MAX_TERMS_CHARACTERS
    )


def _sensitive(
    rules: Sensitivity, visits: list[_Visit], items: list[Item | None], knowns: list[_Labelled | None]
) -> list[bool]:
    about_goods, about_pages = [], []
    for visit, item, known in zip(visits, items, knowns, strict=True):
        # The catalogue is exact about an item, whereas its page's title may name the whole department.
        shown = [] if known else [visit.action.title, visit.action.page, unquote(visit.path)]
        about_goods.append([visit.action.terms, *(shown if item else ())])
        about_pages.append([] if item else shown)
    verdicts = zip(
        _any_marked(rules.topics_in_texts, about_goods),
        _any_marked(rules.topics_of_pages, about_pages),
        _any_marked(rules.topics_of_paths, [[visit.action.category] for visit in visits]),
        strict=True,
    )
    return [
        bool(known and known.is_withheld)
        or any(marked)
        or bool(_PERSONAL.search(visit.action.terms))
        or any(host and rules.covers_host(host) for host in (visit.host, visit.action.store))
        for visit, known, marked in zip(visits, knowns, verdicts, strict=True)
    ]


def _any_marked(judge: Callable[[pl.Series], Iterable[str]], groups: list[list[str]]) -> list[bool]:
    texts = pl.Series(list({text for group in groups for text in group if text.strip("/ ")}), dtype=pl.String)
    marked = {text for text, topic in zip(texts, judge(texts), strict=True) if topic}
    return [not marked.isdisjoint(group) for group in groups]


def _without_people(name: str, visit: _Visit) -> str:
    """The site's own name for something; nothing if it is a URL or may tell of a person."""
    names_user = (visit.action.user.strip() or "\0") in re.split("[/:]", name)
    return "" if names_user or _URL_LIKE.search(name) or _PERSONAL.search(name) else name
