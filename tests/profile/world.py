"""Events, written straight to the log, for the profile tests."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import polars as pl

from aislemap.ports.labeler import ITEM_SCHEMA
from aislemap.privacy.pseudonyms import load_pseudonyms
from aislemap.storage.events import EVENT_SCHEMA, EventLog
from aislemap_app.wiring.labeler import open_labeler

NOON = datetime(2026, 3, 10, 12, tzinfo=UTC)
PHONES, CASES, TEA, KITES, PILLS, FORMULA = "001001", "001002", "002001", "003001001", "004001", "005"
LABELS = {
    PHONES: "数码 > 手机",
    CASES: "数码 > 手机壳",
    TEA: "Drinks > Tea",
    KITES: "Toys > Outdoor > Kites",
    PILLS: "医药保健 > 中西药品",
    FORMULA: "=cmd()",
}


class Event(NamedTuple):
    subscriber: str
    label_id: str = PHONES
    days: int = 0  # after NOON
    seconds: float = 0
    kind: str = "view"
    item: str | None = ""  # by default, one item for each label
    dwell: float = 0
    store: str = "jd"


def rows_of(settings, events, labelled_at=None):
    pseudonyms = load_pseudonyms(settings)
    rows = []
    for event in events:
        start = NOON + timedelta(days=event.days, seconds=event.seconds)
        rows.append(
            {
                "subscriber": pseudonyms.of(event.subscriber),
                "start": start,
                "end": start + timedelta(seconds=event.dwell),
                "store": event.store,
                "item_id": event.label_id if event.item == "" else event.item,
                "kind": event.kind,
                "labelled_at": labelled_at or datetime.now(UTC),
                "label_id": event.label_id,
                "label": LABELS[event.label_id],
                "taxonomy_version": 1,
            }
        )
    return pl.DataFrame(rows, EVENT_SCHEMA)


def commit(settings, events, area="events", labelled_at=None):
    rows = rows_of(settings, events, labelled_at)
    EventLog(settings).append(rows if area == "events" else rows.with_columns(label_id=None, label=None))


def stock(settings, **items):
    """Puts JD items in the catalogue: `n123=PHONES`, or `n123=(PHONES, "the store's own path")`."""
    rows = []
    for name, filed in items.items():
        label_id, category = filed if isinstance(filed, tuple) else (filed, LABELS[filed])
        rows.append((name[1:], category, label_id, LABELS[label_id], 1, None))
    open_labeler(settings).upsert("jd", pl.DataFrame(rows, ITEM_SCHEMA, orient="row"))


def crowd(prefix, count, *events):
    """The same events for each of `count` subscribers."""
    return [event._replace(subscriber=f"{prefix}{number}") for number in range(count) for event in events]


def interests(profiles, subscriber):
    return {interest.label_id: interest for interest in profiles.profile(subscriber).interests}


def weights(profiles, subscriber):
    return {label_id: interest.weight for label_id, interest in interests(profiles, subscriber).items()}


def files_holding(folder, text):
    """A byte search, which also looks inside compressed Parquet pages and for the binary form of hex text."""
    needles = [text.encode(), *([bytes.fromhex(text)[:8]] if len(text) == 64 else [])]
    found = set()
    for path in (path for path in folder.rglob("*") if path.is_file()):
        data = path.read_bytes()
        if data.startswith(b"PAR1") and data.endswith(b"PAR1"):
            data += pl.read_parquet(data).write_ndjson().encode()
        if any(needle in data for needle in needles):
            found.add(str(path.relative_to(folder)))
    return found
