"""What others may ask of the profile service: interests, live behaviour and audiences.

A `subscriber` argument is the operator's own ID, or `session:ID` for a visitor who is not logged in. A `subscriber`
field or column of an answer is the pseudonym. A `category` is a label ID, or a label's whole path.
"""

import operator
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime
from typing import Literal, Protocol

import msgspec
import polars as pl

from aislemap.progress import Progress, unwatched
from aislemap.settings import Section
from aislemap.storage.events import TIME

MIN_SHOWN = 10
"""No count of fewer subscribers is shown."""
MIN_EXPORTED = 100
"""No audience of fewer members is exported."""
SESSION_PREFIX = "session:"
CATEGORY = "category"
"""The attribute of interests in the tree. Any other names a feature, such as "brand" or "salary"."""
KEYWORD = "keyword"
"""The attribute of the features that search terms leave."""

INTEREST_SCHEMA = pl.Schema(
    {
        "subscriber": pl.String(),
        "attribute": pl.String(),
        "value": pl.String(),  # for CATEGORY, the label
        "label_id": pl.String(),  # null for a feature
        "weight": pl.Float64(),
    }
)
ACTION_SCHEMA = pl.Schema(
    {
        "subscriber": pl.String(),
        "session": pl.String(),
        "time": TIME,
        "action": pl.String(),
        "page": pl.String(),
        "store": pl.String(),
        "item_id": pl.String(),
        "label_id": pl.String(),
        "label": pl.String(),
        "dwell_seconds": pl.Float64(),
        "terms": pl.String(),
    }
)
TREND_SCHEMA = pl.Schema(
    {"label_id": pl.String(), "label": pl.String(), "first_day": pl.Date(), "subscribers": pl.Int64()}
)

ActionKind = Literal["view", "search", "save", "print", "favourite", "copy"]
ExportFormat = Literal["csv", "parquet", "openrtb"]
Source = Literal["observed", "declared"]


class Interest(msgspec.Struct, frozen=True):
    label_id: str
    label: str
    weight: float  # from 0 to 1
    views: int
    dwell_seconds: float
    last_seen: date | None
    source: Source


class Feature(msgspec.Struct, frozen=True):
    """An interest outside the tree."""

    attribute: str
    value: str
    weight: float
    source: Source


class Feedback(msgspec.Struct, frozen=True):
    value: str
    strength: float  # from -1 to 1
    attribute: str = CATEGORY


class Profile(msgspec.Struct, frozen=True):
    subscriber: str
    as_of: date
    interests: list[Interest]  # of every level, strongest first
    features: list[Feature]


class Prediction(msgspec.Struct, frozen=True):
    label_id: str
    label: str
    score: float


class Folded(msgspec.Struct, frozen=True):
    days: int = 0
    events: int = 0


class LiveAction(Section, frozen=True):
    """What a visitor did. Sending a view again with the same `time` and a longer dwell updates it."""

    action: str = ""  # an ActionKind; any other makes the record incomplete
    time: datetime | None = None
    user: str = ""  # the operator's ID; it needs a grant in the consent ledger
    session: str = ""  # with no user, it needs a grant or `consented`
    consented: bool = False  # the page's statement that this session opted in; a withdrawal outranks it
    url: str = ""  # read for its store and item; never stored
    title: str = ""  # read for sensitive subjects; never stored
    page: str = ""  # the site's own name for the page, such as "help/returns"; not a URL
    store: str = ""  # with item_id, in place of a URL
    item_id: str = ""
    category: str = ""  # in place of an item
    dwell_seconds: float = 0.0
    terms: str = ""  # of a search


class Collected(msgspec.Struct, frozen=True):
    """Every live action ends in one of these outcomes."""

    stored: int = 0
    duplicate: int = 0
    incomplete: int = 0
    not_a_page: int = 0
    no_consent: int = 0
    sensitive: int = 0

    def __add__(self, other: "Collected") -> "Collected":
        return Collected(*map(operator.add, msgspec.structs.astuple(self), msgspec.structs.astuple(other)))


class Rule(Section, frozen=True, omit_defaults=True):
    """Who is in an audience. A rule has exactly one of category, all, any, not, audience and look_alike."""

    category: str = ""
    min_weight: float = 0.0
    within_days: int = 0
    min_views: int = 0
    all: tuple["Rule", ...] = ()
    any: tuple["Rule", ...] = ()
    not_: "Rule | None" = msgspec.field(default=None, name="not")
    audience: str = ""  # the members of a saved audience
    look_alike: str = ""  # the `size` subscribers most like a saved audience, and not in it
    size: int = 0


class Audience(msgspec.Struct, frozen=True):
    name: str
    rule: Rule | None  # None for a fixed set of members
    saved: datetime


class Size(msgspec.Struct, frozen=True):
    members: int | None  # a blurred estimate; None if under MIN_SHOWN
    population: int | None
    as_of: date


class Membership(msgspec.Struct, frozen=True):
    member: bool
    recipient_id: str = ""  # a member's ID in the exports for the recipient that the call named


class Profiles(Protocol):
    def profile(self, subscriber: str) -> Profile:
        """Audited. NotFoundError if nothing is known, or the subscriber withdrew or was erased."""

    def predict(self, subscriber: str, top: int = 10) -> list[Prediction]:
        """The categories that the subscriber is most likely to turn to next. Audited."""

    def interests(self) -> Iterator[pl.DataFrame]:
        """Every profile, in batches of INTEREST_SCHEMA that never split a subscriber. Audited."""

    def declare(self, subscriber: str, value: str, weight: float | None, attribute: str = CATEGORY) -> None:
        """Fixes an interest's weight. 0 hides it with all below it, and None goes back to what is observed."""

    def feedback(self, subscriber: str, changes: Sequence[Feedback]) -> None:
        """Raises, lowers or adds interests, fading like any other evidence. Sensitive ones are dropped; if all are, it
        raises RefusedError."""

    def revision(self) -> str:
        """A token that changes whenever any profile or live action does."""

    def collect(self, actions: Iterable[LiveAction]) -> Collected: ...

    def actions(self, subscriber: str = "") -> Iterator[pl.DataFrame]:
        """One subscriber's live actions, or everyone's, in batches of ACTION_SCHEMA. Audited."""

    def trends(self, days: int = 7, periods: int = 2) -> pl.DataFrame:
        """TREND_SCHEMA for every level, in the last periods of `days` days, oldest first.

        Counts are rounded to tens; a category with under MIN_SHOWN subscribers in a period has no row for it.
        """

    def fold(self, rebuild: bool = False, progress: Progress = unwatched, engine: str = "local") -> Folded:
        """Takes in new commits now, on one of the driver's engines, so that the next read need not."""


class Audiences(Protocol):
    def save(self, name: str, rule: Rule) -> Audience: ...

    def save_members(self, name: str, pseudonyms: pl.Series) -> Audience:
        """Saves a fixed set, such as the subscribers who match a record."""

    def audiences(self) -> list[Audience]: ...

    def delete(self, name: str) -> None: ...

    def size(self, rule: Rule) -> Size:
        """For a saved audience, pass Rule(audience=name)."""

    def check(self, name: str, subscriber: str, recipient: str = "") -> Membership:
        """Audited."""

    def export(self, name: str, recipient: str, file_format: ExportFormat = "csv") -> Iterator[bytes]:
        """The file's bytes, under the recipient's own pseudonyms. Audited; RefusedError unless it is a crowd."""
