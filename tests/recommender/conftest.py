from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from aislemap.privacy.pseudonyms import load_pseudonyms
from aislemap.storage.events import EventLog
from aislemap_app.wiring.catalog import import_items
from aislemap_app.wiring.labeler import open_labeler
from aislemap_app.wiring.recommender import open_recommender

ITEMS = [
    ("p1", "Electronics > Phones", "Red phone", "Acme", "900"),
    ("p2", "Electronics > Phones", "Blue phone 智能手机", "Bolt", "1000"),
    ("p3", "Electronics > Phones", "Green phone", "Acme", "3000"),
    ("c1", "Electronics > Cases", "Red case", "Acme", "20"),
    ("c2", "Electronics > Cases", "Blue case", "Bolt", "25"),
    ("t1", "Food > Tea", "Red tea", "Leaf", "8"),
    ("t2", "Food > Tea", "Green tea", "Leaf", "9"),
    ("k1", "Home > Kettles", "Steel kettle", "Bolt", "40"),
    ("m1", "Medicine > Painkillers", "Red pills", "Cure", "5"),
]


class Shop:
    """A home with a catalogue, to which a test adds sessions."""

    def __init__(self, settings):
        self.settings, self.pseudonyms = settings, load_pseudonyms(settings)
        self._clock = datetime.now(UTC) - timedelta(days=20)
        self.stock(ITEMS)

    def stock(self, items):
        table = pl.DataFrame(items, ["item_id", "category", "title", "brand", "price"], orient="row")
        import_items(self.settings, [table.with_columns(store=pl.lit("shop"))])

    def browse(self, sessions, kind="view", order=None):
        """Each session is a subscriber and their items, a minute apart."""
        rows = []
        for subscriber, items in sessions:
            self._clock += timedelta(hours=1)
            for minute, item in enumerate(items.split()):
                rows.append((self.pseudonyms.of(subscriber), self._clock + timedelta(minutes=minute), item))
        views = pl.DataFrame(rows, ["subscriber", "start", "item_id"], orient="row")
        views = views.hstack(open_labeler(self.settings).look_up("shop", views["item_id"])).with_columns(
            end="start",
            store=pl.lit("shop"),
            kind=pl.lit(kind),
            order_id=pl.lit(order, pl.String),
            labelled_at=datetime.now(UTC),
        )
        EventLog(self.settings).append(views)


@pytest.fixture
def recommender(settings):
    return open_recommender(settings)


@pytest.fixture
def shop(settings):
    """Ten subscribers go from a phone to a case; nine go from tea to a kettle, three times each."""
    shop = Shop(settings)
    shop.browse([(f"phone{n}", "p1 c1") for n in range(10)] + [(f"tea{n}", "t1 k1") for n in range(9)] * 3)
    return shop
