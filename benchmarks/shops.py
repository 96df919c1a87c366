"""A shop's own data: labelling by link beside labelling by rule on the same views, and importing events. Each time is
the best of two runs into a copy of the same home. The import's peer only reads and joins the table, with no consent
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

ITEMS, VIEWS, EXPORTED_EVENTS = 200_000, 2_000_000, 200_000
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


def _copy_of(home: Path) -> Path:
    shutil.rmtree(copy := home.with_name("copy"), ignore_errors=True)
    return shutil.copytree(home, copy)


def _best_of_two(home: Path, work: Callable[[Path], object]) -> float:
    return min(timed(partial(work, _copy_of(home))) for _ in range(2))


def by_link_and_by_rule(home: Path, views: pl.DataFrame, log: Path) -> Figure:
    who, time = pl.col("subscriber"), pl.col("time").dt.to_string("%d/%b/%Y:%H:%M:%S")
    views.select(pl.format(_LINE, who // 256, who % 256, time, "path")).write_csv(
        log, include_header=False, quote_style="never"
    )
    events = set()

    def label(host: str, copy: Path) -> None:
        summary = aislemap(copy, "label", log, "--layout", "combined", "--host", host, "--consent", ALL, "--json")
        events.add(json.loads(summary)["events_added"])

    link, rule = (_best_of_two(home, partial(label, host)) for host in ("link.example", "rule.example"))
    assert len(events) == 1
    return beside(f"Label {views.height:,} requests by link, CLI", link, {"by rule": rule})


def _ga4(views: pl.DataFrame) -> pl.DataFrame:
    page = pl.struct(key=pl.lit("page_location"), value=pl.struct(string_value="https://link.example" + pl.col("path")))
    event = pl.struct(
        event_timestamp=pl.col("time").dt.epoch("us"),
        event_name=pl.lit("view_item"),
        user_pseudo_id=pl.col("subscriber").cast(str),
        event_params=pl.concat_list(page),
        items=pl.concat_list(pl.struct("item_id")),
    )
    return views.select(event.struct.json_encode())


def _snowplow(views: pl.DataFrame) -> pl.DataFrame:
    fields = {4: pl.col("time").dt.to_string("%F %T"), 6: pl.lit("page_view"), 13: pl.col("subscriber")}
    fields[30] = "https://link.example" + pl.col("path")
    return views.select(pl.concat_str((fields.get(at, pl.lit("")) for at in range(1, 132)), separator="\t"))


def imports(home: Path, views: pl.DataFrame, scratch: Path) -> Iterator[Figure]:
    table, exported = scratch / "events.csv", views.head(EXPORTED_EVENTS)
    views.select(pl.col("subscriber").cast(str), "time", "item_id").write_csv(table)
    _ga4(exported).write_csv(ga4 := scratch / "ga4.json", include_header=False, quote_style="never")
    _snowplow(exported).write_csv(snowplow := scratch / "snowplow.tsv", include_header=False, quote_style="never")
    query = f"COPY (FROM '{table}' JOIN '{scratch / 'items.csv'}' USING (item_id)) TO '{scratch / 'peer.parquet'}'"
    yield from _import(
        home, f"a table of {views.height:,} events", table, {"DuckDB": timed(partial(duckdb.sql, query))}
    )
    yield from _import(home, f"{exported.height:,} events of GA4", ga4, {})
    yield from _import(home, f"{exported.height:,} events of Snowplow", snowplow, {})


def _import(home: Path, what: str, path: Path, floors: dict[str, float]) -> Iterator[Figure]:
    def by_command(copy: Path) -> None:
        summary = aislemap(copy, "events", "import", path, "--store", asked.store, "--consent", ALL, "--json")
        assert json.loads(summary)["events_added"]

    asked = EventImport(LabelOptions(ConsentSource(ALL)), "link.example")
    yield beside(f"Import {what}, CLI", _best_of_two(home, by_command), floors)._replace(ratio=None)
    with served(_copy_of(home), path.parent) as server, Client(server.endpoint) as client:
        seconds = timed(partial(client.event_import.files, [str(path)], asked))
        yield Figure(f"Import {what}, client over gRPC, one run", duration(seconds))


def run(data: Path, scratch: Path) -> Iterator[Figure]:
    home, item_ids = scratch / "home", "blue-shirt-" + pl.int_range(ITEMS, eager=True).cast(pl.String)
    items = pl.DataFrame({"item_id": item_ids, "url": "/products/" + item_ids, "category": "Clothes > Shirts"})
    items.write_csv(scratch / "items.csv")
    (scratch / "rule.toml").write_text(_RULES)
    aislemap(home, "stores", "set", scratch / "rule.toml")
    for store in ("link.example", "rule"):
        aislemap(home, "catalog", "import", scratch / "items.csv", "--store", store)
    with served(_copy_of(home), scratch) as server, Client(server.endpoint) as client:
        yield Figure("List the stores, client over gRPC", duration(timed(client.stores.all, 3)))
    for count in (100, VIEWS):
        views = _views(count)
        yield by_link_and_by_rule(home, views, scratch / "access.log")
        yield from imports(home, views.head(VIEWS // 2), scratch)
