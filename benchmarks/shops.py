"""A shop's own data: labelling by link beside labelling by rule on the same views, and importing events. Each time is
the best of three runs into a copy of the same home. The import's peer only reads and joins the table, with no consent
check, pseudonyms or duplicates, so it is a floor and gets no ratio.
"""

import json
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import polars as pl

from aislemap import Client
from aislemap.ports.event_import import EventImport
from aislemap.ports.extractor import LabelOptions
from aislemap.ports.privacy import ALL, ConsentSource
from benchmarks.figures import Figure, aislemap, beside, duration, timed
from benchmarks.servers import served

ITEMS, VIEWS = 200_000, 2_000_000
_RULES = """domains = ["rule.example"]
id = '[a-z0-9-]+'
[[rules]]
kind = "view"
path = '/(?:collections/[^/]+/)?products/{id}(?:[?]|$)'
"""
_LINE = '10.0.{}.{} - - [{} +0000] "GET {} HTTP/1.1" 200 5120 "-" "Mozilla/5.0 (X11; Linux x86_64) Firefox/140.0"'


def _views(count: int) -> pl.DataFrame:
    """A fifth come by way of a collection, a third have tracking parameters, and a quarter are of other pages."""
    chance, item = np.random.default_rng(1), pl.col("item_id")
    views = pl.DataFrame(
        {
            "subscriber": chance.integers(0, 65536, count),
            "time": pl.from_epoch(pl.Series(1_780_000_000 + np.arange(count) * 86_400 // count)),
            "item_id": "blue-shirt-" + pl.Series((ITEMS * chance.random(count) ** 3).astype(int)).cast(pl.String),
        }
    )

    def share(part: float) -> pl.Series:
        return pl.Series(chance.random(count) < part)

    path = pl.when(share(0.2)).then("/collections/sale/products/" + item).otherwise("/products/" + item)
    path = pl.when(share(0.25)).then(pl.format("/collections/all?page={}", pl.col("subscriber") % 50)).otherwise(path)
    return views.with_columns(
        path=pl.when(share(0.33)).then(path + "?gclid=" + pl.col("time").hash().cast(str)).otherwise(path)
    )


def _best_of_three(home: Path, work: Callable[[Path], object]) -> float:
    times = []
    for _ in range(3):
        shutil.rmtree(copy := home.with_name("copy"), ignore_errors=True)
        times.append(timed(partial(work, shutil.copytree(home, copy))))
    return min(times)


def by_link_and_by_rule(home: Path, views: pl.DataFrame, log: Path) -> Figure:
    who, time = pl.col("subscriber"), pl.col("time").dt.to_string("%d/%b/%Y:%H:%M:%S")
    views.select(pl.format(_LINE, who // 256, who % 256, time, "path")).write_csv(
        log, include_header=False, quote_style="never"
    )
    events = set()

    def label(host: str, copy: Path) -> None:
        summary = aislemap(copy, "label", log, "--layout", "combined", "--host", host, "--consent", ALL, "--json")
        events.add(json.loads(summary)["events_added"])

    link, rule = (_best_of_three(home, partial(label, host)) for host in ("link.example", "rule.example"))
    assert len(events) == 1
    return beside(f"Label {views.height:,} requests by link, CLI", link, {"by rule": rule})


def imports(home: Path, views: pl.DataFrame, scratch: Path) -> Iterator[Figure]:
    rows, path = views.select(pl.col("subscriber").cast(str), "time", "item_id"), scratch / "events.csv"
    rows.write_csv(path)
    what, asked = (
        f"Import a table of {rows.height:,} events",
        EventImport(LabelOptions(ConsentSource(ALL)), "link.example"),
    )
    query = f"COPY (FROM '{path}' JOIN '{scratch / 'items.csv'}' USING (item_id)) TO '{scratch / 'peer.parquet'}'"
    ours = _best_of_three(
        home, lambda copy: aislemap(copy, "events", "import", path, "--store", asked.store, "--consent", ALL)
    )
    yield beside(f"{what}, CLI", ours, {"DuckDB": timed(partial(duckdb.sql, query), 3)})._replace(ratio=None)
    with (
        served(shutil.copytree(home, scratch / f"served-{rows.height}"), scratch) as server,
        Client(server.endpoint) as client,
    ):
        yield Figure(
            f"{what}, client over gRPC, one run",
            duration(timed(partial(client.event_import.files, [str(path)], asked))),
        )
        yield Figure("List the stores, client over gRPC", duration(timed(client.stores.all, 3)))


def run(data: Path, scratch: Path) -> Iterator[Figure]:
    home, item_ids = scratch / "home", "blue-shirt-" + pl.int_range(ITEMS, eager=True).cast(pl.String)
    items = pl.DataFrame({"item_id": item_ids, "url": "/products/" + item_ids, "category": "Clothes > Shirts"})
    items.write_csv(scratch / "items.csv")
    (scratch / "rule.toml").write_text(_RULES)
    aislemap(home, "stores", "set", scratch / "rule.toml")
    for store in ("link.example", "rule"):
        aislemap(home, "catalog", "import", scratch / "items.csv", "--store", store)
    for count in (100, VIEWS):
        views = _views(count)
        yield by_link_and_by_rule(home, views, scratch / "access.log")
        yield from imports(home, views.head(VIEWS // 2), scratch)
