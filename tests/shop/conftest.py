import json

import pytest

from aislemap.formats.feeds import read_feed
from aislemap.formats.table_options import TableOptions
from aislemap.ports.labeler import ImportOptions
from aislemap_app.wiring.catalog import import_items
from aislemap_app.wiring.labeler import open_labeler


@pytest.fixture
def import_text(settings, tmp_path):
    def run(content, columns=None, **options):
        (path := tmp_path / "feed").write_text(content, encoding="utf-8")
        return import_items(settings, read_feed(path, TableOptions(columns=columns or {})), ImportOptions(**options))

    return run


@pytest.fixture
def catalogue(settings):
    """Each item's attributes, with its `category` and whether it is `sensitive`."""

    def read(store):
        rows = (row for items in open_labeler(settings).items(store) for row in items.iter_rows(named=True))
        return {row["item_id"]: row | json.loads(row["attributes"] or "{}") for row in rows}

    return read
