"""What the browser script sends. No other field is accepted, so copied text has no way in."""

from datetime import UTC, datetime, timedelta
from typing import Annotated

from msgspec import Meta

from aislemap.ports.profile import ActionKind, LiveAction
from aislemap.settings import Section

MAX_BYTES = 64 << 10  # also the most that a browser sends from a page that is closing
MAX_ACTIONS = 50
MAX_SESSIONS = 200
_TOLERATED_SKEW = timedelta(minutes=5)
_MAX_AGE = timedelta(days=7)

# Long enough not to be guessed, since whoever knows a session can add to it or withdraw it.
_Session = Annotated[str, Meta(pattern=r"\A[0-9A-Za-z_-]{16,64}\Z")]


class Action(Section, frozen=True):
    action: ActionKind
    time: Annotated[datetime, Meta(tz=True)]
    url: str = ""
    title: str = ""
    page: str = ""
    store: str = ""
    item_id: str = ""
    category: str = ""
    dwell_seconds: float = 0.0
    terms: str = ""


class Signed(Section, frozen=True, kw_only=True):
    user: str = ""
    token: str = ""


class Withdrawal(Signed, frozen=True):
    sessions: Annotated[list[_Session], Meta(max_length=MAX_SESSIONS)]


class Batch(Signed, frozen=True):
    session: _Session
    sent: Annotated[datetime, Meta(tz=True)]  # by the same clock as the actions' times
    actions: Annotated[list[Action], Meta(min_length=1, max_length=MAX_ACTIONS)]
    consented: bool = False

    def live_actions(self, now: datetime) -> list[LiveAction]:
        return [
            LiveAction(
                action=each.action,
                time=self._true_time(each.time, now),
                user=self.user,
                session=self.session,
                consented=self.consented,
                url=each.url,
                title=each.title,
                page=each.page,
                store=each.store,
                item_id=each.item_id,
                category=each.category,
                dwell_seconds=each.dwell_seconds,
                terms=each.terms if each.action == "search" else "",
            )
            for each in self.actions
        ]

    def _true_time(self, time: datetime, now: datetime) -> datetime | None:
        """A clock that is nearly right is left alone, so that a view sent again keeps its time and counts once."""
        age = self.sent - time
        if not -_TOLERATED_SKEW <= age <= _MAX_AGE:
            return None
        return (time if abs(now - self.sent) <= _TOLERATED_SKEW else now - age).astimezone(UTC)
