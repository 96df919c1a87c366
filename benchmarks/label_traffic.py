"""`aislemap label` as in the part `label`, on other kinds of traffic and of file. On the real URL shapes ClickHouse
runs aislemap's own rules, and the catalogue holds the items that those URLs name. Higher shares of store traffic
are drawn from the workload's 600,000 store requests, so URLs repeat, and aislemap decides each once a batch.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from aislemap.settings import Settings
from aislemap_app.wiring.extractor import open_stores
from benchmarks import label_inputs as inputs
from benchmarks.figures import Figure, aislemap
from benchmarks.label import CLICKHOUSE, Bench, real_urls
from benchmarks.make_workload import CATEGORIES
from extractor_svc.items import rule_patterns


def peer_rules(home: Path) -> dict[str, Any]:
    def portable(pattern: str) -> str:
        """ClickHouse extracts a pattern's first group."""
        return "(?i)" + re.sub(r"(?<!\\)\((?!\?)", "(?:", pattern).replace("?P<found>", "")

    rules = {}
    for name, store in open_stores(Settings(home)).all().items():
        one = f"(?:{store.id_prefix})?(?P<found>{store.id})"
        eaches = [rule.each and portable(rule.each.replace("{id}", one)) for rule in store.rules]
        kinds, patterns = [rule.kind for rule in store.rules], map(portable, rule_patterns(store))
        host = rf"(^|\.)({'|'.join(map(re.escape, store.domains))})$"
        rules[name] = {"domains": store.domains, "host": host, "id": portable(one)}
        rules[name]["rules"] = list(zip(kinds, patterns, eaches, strict=True))
    return rules


def real_shapes(bench: Bench, data: Path, parts: list[pl.DataFrame]) -> Figure:
    urls, catalog = real_urls(data), bench.scratch / "with-real.parquet"
    found = pl.read_csv(
        aislemap(bench.base, "extract", stdin="\n".join(urls)).encode(), separator="\t", quote_char=None
    )
    items = found.drop_nulls().select("store", item_id=pl.col("item_ids").str.split(",")).explode("item_id").unique()
    items = items.with_columns(category=pl.lit(CATEGORIES[0]))
    items.write_parquet(catalog)
    aislemap(bench.base, "catalog", "import", catalog)
    pl.concat([pl.read_parquet(bench.catalog), items]).write_parquet(catalog)
    tables = map(inputs.with_urls(urls), parts)
    job = {"format": "urls", "rules": peer_rules(bench.base), "catalog": catalog}
    return bench.variant(f"{len(urls)} real URL shapes", tables, same_events=False, **job)


def run(data: Path, scratch: Path) -> Iterator[Figure]:
    bench = Bench(scratch)
    bench.import_catalog()
    parts = list(inputs.parts())
    for share in (0.5, 1):
        yield bench.variant(f"{share:.0%} store traffic", map(inputs.with_store_share(share), parts))
    (wide := scratch / "wide.toml").write_text((bench.work / "layout.toml").read_text().replace("38", "126"))
    yield bench.variant("126 fields", map(inputs.wide, parts), layout=wide, fields=126)
    yield bench.variant("10,000 files", parts, files=10_000)
    for what, packing, files in (("gzip", ".gz", 4), ("gzip, one file", ".gz", 1), ("zstd", ".zst", 4)):
        yield bench.variant(what, parts, files, packing=packing, peers=(*CLICKHOUSE, "only decompressing"))
    yield real_shapes(bench, data, parts)
