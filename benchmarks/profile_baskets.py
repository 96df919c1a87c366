"""Predicting each Online Retail customer's first basket after the time cut, with each product as a category."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl

from aislemap.privacy.pseudonyms import load_pseudonyms
from aislemap.settings import Settings
from aislemap.storage.events import TIME, EventLog
from aislemap_app.wiring.profile import open_profiles
from benchmarks.figures import Figure

CUT = 1_319_727_312
"""80% of the purchases come before it."""


def run(data: Path, scratch: Path) -> Iterator[Figure]:
    bought = pl.read_csv(data / "clicks/onlineretail_events.tsv.gz", separator="\t", infer_schema=False)
    number = pl.col("item").rank("dense") - 1
    label_id = (number // 500 + 1).cast(pl.String).str.zfill(3) + (number % 500 + 1).cast(pl.String).str.zfill(3)
    bought = bought.with_columns(pl.col("time", "basket").cast(pl.Int64), label_id=label_id)
    past = bought.filter(pl.col("time") < CUT)
    later = bought.filter(pl.col("time") >= CUT).join(past, on="user", how="semi")
    first = later.filter(pl.col("basket") == pl.col("basket").sort_by("time", "basket").first().over("user"))
    baskets = {user: set(labels) for user, labels in first.group_by("user").agg("label_id").iter_rows()}

    settings = Settings(scratch / "baskets", {})
    _commit(settings, past)
    profiles = open_profiles(settings)
    ours = {user: [one.label_id for one in profiles.predict(user, 10)] for user in baskets}

    def precision(predicted: dict[str, list[str]]) -> str:
        return f"{np.mean([len(basket.intersection(predicted[user])) / 10 for user, basket in baskets.items()]):.3f}"

    what = f"Online Retail: precision@10 of `profile predict` on {len(baskets):,} next baskets"
    yield Figure(what, precision(ours), f"own frequency, then popularity {precision(_by_frequency(past))}")


def _commit(settings: Settings, past: pl.DataFrame) -> None:
    start = (pl.col("time") * 1_000_000).cast(TIME)
    events = past.select(
        "label_id",
        subscriber=pl.Series(load_pseudonyms(settings).of_many(past["user"].cast(pl.Binary))),
        start=start,
        end=start,
        store=pl.lit("retail"),
        item_id="item",
        kind=pl.lit("view"),
        labelled_at=pl.lit(datetime.now(UTC)),
        label=pl.format("Shelf {} > {}", pl.col("label_id").str.head(3), "item"),
        taxonomy_version=1,
    )
    EventLog(settings).append(events)


def _by_frequency(past: pl.DataFrame) -> dict[str, list[str]]:
    counts = past.unique(["basket", "label_id"]).group_by("user", "label_id").len()
    counts = counts.with_columns(all=pl.col("len").sum().over("label_id"))
    popular = counts.sort("all", "label_id", descending=True)["label_id"].unique(maintain_order=True).head(10).to_list()
    own = counts.sort("len", "all", "label_id", descending=True).group_by("user").agg(pl.col("label_id").head(10))
    return {user: list(dict.fromkeys(labels + popular))[:10] for user, labels in own.iter_rows()}
