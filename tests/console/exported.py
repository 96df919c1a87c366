"""The figures that the console should show, worked out from `events export` alone."""

import json
from datetime import UTC, datetime, timedelta

import polars as pl
from selectolax.lexbor import LexborHTMLParser

from aislemap.ports.extractor import FIXED, LabelOptions
from aislemap.ports.privacy import ConsentSource
from aislemap_app.wiring.runs import label_logs, open_runs
from aislemap_app.workflows.label.run import LabelRequest
from extractor_svc.layouts import load_layout

TODAY = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
YESTERDAY = TODAY.date() - timedelta(1)


def events(settings):
    return pl.concat(open_runs(settings).export_events(None, None, None))


def reach(events, days, last):
    """By label ID on every level, the subscribers of the period that ends on the day `last`."""
    own = events.filter(pl.col("start").dt.date().is_between(last - timedelta(days - 1), last))
    levels = pl.concat(own.select("subscriber", pl.col("label_id").str.head(digits)) for digits in (3, 6, 9))
    return dict(levels.group_by("label_id").agg(pl.col("subscriber").n_unique()).rows())


def expected_tiles(events, days, last=YESTERDAY, with_changes=True):
    now, before = reach(events, days, last), reach(events, days, last - timedelta(days))
    return {
        label_id: (
            (count + 5) // 10 * 10,
            count / before[label_id] - 1 if with_changes and before.get(label_id, 0) >= 10 else None,
        )
        for label_id, count in now.items()
        if count >= 10
    }


def check_tiles(html, expected):
    tiles = json.loads(LexborHTMLParser(html).css_first("#tiles").text())
    assert {tile[0]: tile[3] for tile in tiles} == {label_id: count for label_id, (count, _) in expected.items()}
    for label_id, *_, change in tiles:
        exact = expected[label_id][1]
        assert change is None if exact is None else abs(change - exact) <= 0.00501


def squid_line(time, address, item):
    return f"{time.timestamp():.3f} 0 {address} TCP_MISS/200 9 GET https://item.jd.com/{item}.html - HIER_NONE/- -\n"


def label(settings, path, lines):
    path.write_text("".join(lines))
    options = LabelOptions(ConsentSource("all"), [FIXED])
    return label_logs(settings, LabelRequest([str(path)], load_layout("squid"), options))
