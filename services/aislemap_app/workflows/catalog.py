"""Former names, until their callers have moved to the wiring."""

from aislemap.ports.labeler import ImportOptions
from aislemap_app.wiring.catalog import import_items
from aislemap_app.wiring.labeler import relabel  # noqa: F401

COLUMNS = ("store", "item_id", "category")


def ingest(settings, read_batches, base=""):  # type: ignore[no-untyped-def]
    return import_items(settings, read_batches(), ImportOptions(base))
