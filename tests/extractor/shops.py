"""A shop whose items are found by their links."""

import polars as pl

from aislemap.ports.labeler import ImportOptions
from aislemap_app.wiring.catalog import import_items


def import_links(settings, links):
    """`links` has each item's link."""
    items = pl.DataFrame({"item_id": list(links), "url": list(links.values()), "category": "Clothes > Shirts"})
    import_items(settings, [items], ImportOptions(store="shop.example"))
