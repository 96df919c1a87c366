"""What others may ask of the recommender: search, association rules, the next step and interest matching.

Where a call takes a table, a list of dicts will do. A `subscriber` is the operator's own ID, and empty means
nobody in particular. Every answer says why it was given.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Literal, Protocol

import msgspec

from aislemap.formats.arguments import Table, many
from aislemap.progress import Progress, unwatched

if TYPE_CHECKING:
    import polars as pl

CATALOG, PAGES, FILE = "catalog", "pages", "file"
"""The names of the index (or records) of the catalogue, of visited pages, and of a user's file."""

ANSWERS_A_CALL = 10_000
"""The most answers to one question, and to all the questions of one gRPC call."""

TOP = 10
MIN_SCORE = 0.1  # of a member of a record's audience

Level = Literal["items", "categories", "pages"]
NextSource = Literal["file", "items", "categories", "pages"]
BasketUnit = Literal["session", "subscriber", "order"]
BasketList = Sequence[str | Sequence[str]]
SearchMethod = Literal["feedback", "bm25", "vsm"]
NextMethod = Literal["blend", "markov", "knn", "popular", "paper"]
MatchMethod = Literal["paper", "rarity"]


class Answer(msgspec.Struct, frozen=True, gc=False):
    id: str  # a document or record; an item of the catalogue as store:item_id; a label; a page
    score: float
    why: str
    title: str = ""


class Score(msgspec.Struct, frozen=True):
    """One measure of one method, over so many held-out cases."""

    method: str
    measure: str
    value: float
    cases: int


class Stored(msgspec.Struct, frozen=True):
    """What an index or a set of records holds after a change."""

    total: int
    added: int = 0
    replaced: int = 0
    removed: int = 0
    withheld: int = 0  # rows of a sensitive category


class ItemFilter(msgspec.Struct, frozen=True):
    """Which items may be answers. Those that were removed or are out of stock never are."""

    categories: Sequence[str] = ()  # at or under any of these labels, or paths of their store
    stores: Sequence[str] = ()
    min_price: float | None = None
    max_price: float | None = None
    exclude: Sequence[str] = ()  # IDs, as answers give them

    def __post_init__(self) -> None:
        for name in ("categories", "stores", "exclude"):
            msgspec.structs.force_setattr(self, name, tuple(many(getattr(self, name), name)))


class SearchOptions(msgspec.Struct, frozen=True):
    index: str = ""  # empty: FILE if a file was indexed, else CATALOG
    top: int = TOP
    method: SearchMethod = "feedback"
    subscriber: str = ""
    only: ItemFilter = ItemFilter()


class RuleOptions(msgspec.Struct, frozen=True):
    min_count: int = 0  # baskets; the stricter of this and min_support holds, and with neither one is chosen
    min_support: float = 0
    min_confidence: float = 0.5
    min_lift: float = 0
    max_size: int = 0  # items in a set or rule; 0 is any number
    max_consequent: int = 1
    top: int = 0  # 0 is all
    of: Level = "categories"  # this and the next two shape the baskets that are made from events
    by: BasketUnit = "session"
    depth: int = 0  # the level of the tree at which to cut categories; 0 keeps them whole


class Itemset(msgspec.Struct, frozen=True, gc=False):
    items: tuple[str, ...]
    count: int


class Rule(msgspec.Struct, frozen=True, gc=False):
    antecedent: tuple[str, ...]
    consequent: tuple[str, ...]
    count: int
    support: float
    confidence: float
    lift: float

    @property
    def why(self) -> str:
        return f"{self.confidence:.0%} of such baskets hold it too, {self.lift:.2f} times the usual share"


class NextOptions(msgspec.Struct, frozen=True):
    source: NextSource | None = None  # None: "file" if a file was trained on, else "items"
    top: int = TOP
    method: NextMethod = "blend"
    subscriber: str = ""
    only: ItemFilter = ItemFilter()


class Trained(msgspec.Struct, frozen=True):
    views: int
    sessions: int
    items: int
    learned_from: int  # the held-out steps that the blend was fitted on; 0 if too few, so that a fixed one is used
    withheld: int = 0


class PathOptions(msgspec.Struct, frozen=True):
    level: Level = "categories"
    length: int = 2
    top: int = 20


USUAL_PATHS = PathOptions()


class CommonPath(msgspec.Struct, frozen=True):
    steps: tuple[str, ...]
    count: int
    subscribers: int
    share: float  # of the times that anyone went on from the steps before the last


class MatchOptions(msgspec.Struct, frozen=True):
    records: str = CATALOG
    top: int = TOP
    method: MatchMethod = "paper"
    only: ItemFilter = ItemFilter()


class Digest(msgspec.Struct, frozen=True):
    subscriber: str
    answers: list[Answer]


class MatchedAudience(msgspec.Struct, frozen=True):
    name: str
    size: int | None  # None under 10 members
    why: list[str]


class Recommender(Protocol):
    def index(self, documents: Table | Iterable[pl.DataFrame], name: str = FILE, replace: bool = False) -> Stored:
        """Adds or replaces, by `id`, documents with a `title`, a `text` or both, and optionally a `category`."""

    def unindex(self, ids: Sequence[str], name: str = FILE) -> Stored: ...

    def search(self, queries: Sequence[str], options: SearchOptions) -> list[list[Answer]]:
        """The best documents for each query. CATALOG and PAGES index themselves as their sources change."""

    def evaluate_search(self, queries: Table, judgements: Table, options: SearchOptions) -> list[Score]:
        """Scores every method on queries (`id, text`) and judgements (`query, doc, rel`)."""

    def itemsets(self, options: RuleOptions, baskets: BasketList | None = None) -> list[Itemset]:
        """The frequent sets of baskets (lists or lines), or of the events: by size, or with `top` by count."""

    def rules(self, options: RuleOptions, baskets: BasketList | None = None) -> list[Rule]:
        """By confidence, then lift. Of the events, only rules that rest on 10 subscribers or more."""

    def evaluate_rules(self, options: RuleOptions, baskets: BasketList | None = None) -> list[Score]:
        """Mines the earlier baskets, and guesses a hidden item of each later one."""

    def train_next(self, views: Table | None = None, level: Level = "items", progress: Progress = unwatched) -> Trained:
        """Learns from a table of text (`session, item`, optionally `user, time, dwell, ...`), or else from events."""

    def predict_next(self, sessions: Sequence[Sequence[str]], options: NextOptions) -> list[list[Answer]]:
        """What follows each session so far. Models of the events train themselves when first needed."""

    def common_paths(
        self, level: Level = USUAL_PATHS.level, length: int = USUAL_PATHS.length, top: int = USUAL_PATHS.top
    ) -> list[CommonPath]:
        """The commonest runs of steps within a session that 10 subscribers or more took."""

    def evaluate_next(self, options: NextOptions, views: Table | None = None) -> list[Score]:
        """Trains on the earlier sessions, and scores every method on the later ones."""

    def import_records(self, name: str, records: Table, replace: bool = False) -> Stored:
        """Adds or replaces records by `id`. Each other column, all text, is an attribute whose type is inferred."""

    def match(self, subscriber: str, options: MatchOptions, query: Sequence[str] = ()) -> list[Answer]:
        """Unseen records that meet the query (`words`, `title=words`, `salary=50000..70000`) and fit the interests."""

    def digest(self, subscribers: Sequence[str], options: MatchOptions, peek: bool = False) -> list[Digest]:
        """The fitting records that are new since each one's last digest. Unless it is a peek, they become seen."""

    def match_audience(
        self, record: str, name: str, options: MatchOptions, min_score: float = MIN_SCORE
    ) -> MatchedAudience:
        """Saves, as the profile service's audience `name`, the subscribers whom a record fits and who never saw it."""

    def feedback(self, subscriber: str, record: str, liked: bool | None, records: str = CATALOG) -> None:
        """Marks a record as seen, and moves the interests toward it, away from it, or (None) not at all."""

    def evaluate_match(self, options: MatchOptions, views: Table | None = None) -> list[Score]:
        """Learns interests from the earlier views (`user, item, time`, or else events), and predicts the later."""

    def held_about(self, subscriber: str) -> list[Answer]:
        """For a subscriber's export: what is stored here alone, which is seen records and their views in a file."""

    def purge(self, before: datetime | None = None) -> int:
        """Rids every model of suppressed subscribers and of what was stored before a time; counts the rows dropped."""
