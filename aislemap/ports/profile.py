"""What others may ask of the profile service: interests, live behaviour and audiences.

A `subscriber` argument is the operator's own ID, or `session:ID` for a visitor who is not logged in. A `subscriber`
field or column of an answer is the pseudonym. A `category` is a label ID, or a label's whole path.
"""

import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, date, datetime
from typing import Any, Literal, Protocol, TypeVar, get_args

import msgspec
import polars as pl
from numpy.typing import NDArray

from aislemap.errors import BadInputError
from aislemap.formats.arguments import Table
from aislemap.ports.exports import Export, ExportFormat, ExportOptions
from aislemap.progress import Progress, unwatched
from aislemap.settings import Section

Counts = TypeVar("Counts", int, NDArray[Any])

MIN_SHOWN = 10
"""No count of fewer subscribers is shown."""
MIN_EXPORTED = 100
"""No audience of fewer members is exported."""
MAX_BATCH_PROFILES = 1000
MAX_NAME_CHARACTERS = 200
MAX_RULE_DAYS = 65_535
PREDICTIONS = 10
TREND_DAYS, TREND_PERIODS = 7, 2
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
        "time": pl.Datetime("us", "UTC"),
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
    {
        "label_id": pl.String(),
        "label": pl.String(),
        "first_day": pl.Date(),
        "subscribers": pl.Int64(),
        "whole": pl.Boolean(),  # whether the data covers all of the period
        "change": pl.Float64(),  # from the period before: 0.31 is +31%
    }
)

ActionKind = Literal["view", "search", "save", "print", "favourite", "copy", "cart", "purchase"]
RULE_KINDS = ("site", *get_args(ActionKind))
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
    unknown_category: int = 0  # stored with no label, as its `category` names none

    def __add__(self, other: "Collected") -> "Collected":
        return Collected(*map(operator.add, msgspec.structs.astuple(self), msgspec.structs.astuple(other)))


class Rule(Section, frozen=True, omit_defaults=True):
    """Who is in an audience.

    A rule is about behaviour (any of category, kind and store), or has one of all, any, not, audience and look_alike.
    """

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
    kind: str = ""  # one of RULE_KINDS
    store: str = ""


class Audience(msgspec.Struct, frozen=True):
    name: str
    rule: Rule | None  # None for a fixed set of members
    saved: datetime
    revision: int  # goes up each time it is saved


class Size(msgspec.Struct, frozen=True):
    members: int | None  # a blurred estimate; None if under MIN_SHOWN
    population: int | None
    as_of: date
    age_days: int  # from `as_of` to today


class UnknownCategory(msgspec.Struct, frozen=True):
    """A `category` of live actions that names no label."""

    category: str
    actions: int | None  # None if under MIN_SHOWN
    last_seen: date


class Overview(msgspec.Struct, frozen=True):
    """Totals, without those who withdrew or were erased."""

    population: int | None  # as in a Size
    events: int
    waiting: int
    as_of: date
    age_days: int
    trends_end: date  # the last day of the last period
    history: str  # a token that changes with events, labels and consent, and not with live actions


class Membership(msgspec.Struct, frozen=True):
    member: bool
    recipient_id: str = ""  # a member's ID in the exports for the recipient that the call named


class Profiles(Protocol):
    def profile(self, subscriber: str) -> Profile:
        """Audited. NotFoundError if nothing is known, or the subscriber withdrew or was erased."""

    def profiles(self, subscribers: Sequence[str] | pl.Series) -> list[Profile | None]:
        """Up to MAX_BATCH_PROFILES, in the order asked, with None where `profile` would raise. Each is audited."""

    def predict(self, subscriber: str, top: int = PREDICTIONS) -> list[Prediction]:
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

    def unknown_categories(self) -> list[UnknownCategory]:
        """Those of the last 30 days, the commonest first."""

    def overview(self) -> Overview: ...

    def trends(self, days: int = TREND_DAYS, periods: int = TREND_PERIODS) -> pl.DataFrame:
        """TREND_SCHEMA for every level, in the last periods of `days` days, oldest first.

        Counts are rounded to tens; a category with under MIN_SHOWN subscribers in a period has no row for it. A change
        comes from the exact counts, and only where both periods are whole and have a row.
        """

    def fold(self, rebuild: bool = False, progress: Progress = unwatched, engine: str = "local") -> Folded:
        """Takes in new commits now, on one of the driver's engines, so that the next read need not."""

    def collector_secret(self) -> str:
        """What a site signs its users with. Audited."""

    def audit_console(self, action: str, analyst: str, details: Mapping[str, str]) -> None:
        """Logs what an analyst does in the console, since the services see only the console's certificate."""


class Audiences(Protocol):
    def save(self, name: str, rule: Rule, replaces: int | None = None) -> Audience:
        """`replaces` is the revision that the caller saw, or 0 if the name must be free; else ConflictError."""

    def save_members(self, name: str, pseudonyms: Sequence[str] | pl.Series) -> Audience:
        """Saves a fixed set, such as the subscribers who match a record."""

    def audiences(self) -> list[Audience]: ...

    def rename(self, name: str, new_name: str) -> Audience:
        """The rules that name it, and the record of its exports, follow. ConflictError if the new name is taken."""

    def delete(self, name: str, replaces: int | None = None) -> None: ...

    def nameable(self, categories: Sequence[str]) -> list[str]:
        """Those that a rule may name, as they are not sensitive."""

    def size(self, rule: Rule) -> Size:
        """For a saved audience, pass Rule(audience=name)."""

    def check(self, name: str, subscriber: str, recipient: str = "") -> Membership:
        """Audited."""

    def memberships(self, subscriber: str) -> list[str]:
        """The names of the audiences that the subscriber is in. Audited."""

    def export(
        self,
        name: str,
        recipient: str,
        file_format: ExportFormat = "csv",
        ids: "Table | None" = None,
        options: ExportOptions = ExportOptions(),  # noqa: B008 - frozen
    ) -> Export:
        """Under the recipient's own pseudonyms, or the table's IDs. Audited; RefusedError unless it is a crowd."""

    def confirm_delivery(self, delivery: str) -> None:
        """What `Export.confirm` calls."""


def checked_name(name: str, what: str = "an audience") -> str:
    if not (0 < len(name.strip()) <= MAX_NAME_CHARACTERS and " ".join(name.split()).isprintable()):
        raise BadInputError(f"the name of {what} has from 1 to {MAX_NAME_CHARACTERS} printable characters")
    return name.strip()


def age_in_days(as_of: date) -> int:
    return (datetime.now(UTC).date() - as_of).days


def in_tens(counts: Counts) -> Counts:
    """To the nearest ten, or 0 where there are too few to show."""
    shown: Counts = (counts + MIN_SHOWN // 2) // MIN_SHOWN * MIN_SHOWN * (counts >= MIN_SHOWN)
    return shown
