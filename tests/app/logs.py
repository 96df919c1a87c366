"""Small logs, and a home that can label them."""

import polars as pl

from aislemap.ports.extractor import FIXED, LabelOptions
from aislemap.ports.privacy import ConsentSource
from aislemap.storage.events import EventLog
from aislemap_app.wiring import catalog
from aislemap_app.wiring.runs import label_logs
from aislemap_app.workflows.label.run import LabelRequest
from extractor_svc.layouts import load_layout

START_MS = 1_798_761_600_000  # 2027-01-01 00:00 UTC
AGENT = "Mozilla/5.0 (Linux; Android 14)"
PHONE, TEA = "手机 > 手机通讯 > 手机", "食品饮料、保健食品 > 茗茶 > 绿茶"
CATALOG = [
    ("jd", "100001", PHONE),
    ("jd", "100002", TEA),
    ("jd", "100003", "医药保健 > 中西药品 > 感冒咳嗽"),
    ("taobao", "555000100001", PHONE),
]
LAYOUT = """\
separator = "|"
fields = 8
time_format = "unix_ms"
[columns]
subscriber = 2
start = 3
end = 4
host = 5
url = 6
"""


def record(url, subscriber="001010000000001", second=0, host=None, agent=AGENT, referer=""):
    host = url.split("//")[-1].partition("/")[0] if host is None else host
    start = START_MS + second * 1000
    return f"x|{subscriber}|{start}|{start + 500}|{host}|{url}|{agent}|{referer}"


def import_items(settings, rows=CATALOG):
    return catalog.import_items(settings, [pl.DataFrame(rows, ["store", "item_id", "category"], orient="row")])


def write(folder, lines, name="log.txt"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(lines if isinstance(lines, bytes) else "".join(line + "\n" for line in lines).encode())
    return path


def run(settings, *paths, layout=LAYOUT, consent="all", workers=2, sites=False):
    if "\n" in layout:
        layout = str(write(settings.home.parent, layout.encode(), "layout.toml"))
    options = LabelOptions(ConsentSource(str(consent)), [FIXED], sites=sites)
    summary = label_logs(settings, LabelRequest(list(map(str, paths)), load_layout(layout), options), "local", workers)
    assert sum(summary.outcomes.values()) == summary.records
    return summary


def outcomes(summary):
    return {name: count for name, count in summary.outcomes.items() if count}


def events(settings, *columns):
    """As a reader of the public folder sees them; by default the second and the item."""
    files = sorted((EventLog(settings).root / "events").rglob("*.parquet"))
    second = (pl.col("start").dt.epoch("ms") - START_MS) / 1000
    return sorted(pl.read_parquet(files).select(*columns or (second, "item_id")).rows()) if files else []
