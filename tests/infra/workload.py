"""A small catalogue and logs of invented subscribers, with the events that they must give."""

import csv
import io
import random
from typing import NamedTuple

from backports import zstd

LAYOUT = """\
separator = "|"
fields = 5
time_format = "unix_ms"

[columns]
subscriber = 1
start = 2
end = 3
host = 4
url = 5
"""
CATEGORIES = ["电脑 > 电脑整机 > 笔记本", "手机数码 > 手机通讯 > 手机", "家用电器 > 大家电 > 冰箱"]
ITEM_URLS = {"jd": "item.jd.com/{}.html", "dangdang": "product.dangdang.com/{}.html"}
ITEMS = range(20_000_000, 20_002_000)
SUBSCRIBERS = [f"00101{number:010d}" for number in range(200)]
CONSENTING = SUBSCRIBERS[:150]
FIRST_DAY_MS, DAY_MS = 1_767_225_600_000, 86_400_000


class Log(NamedTuple):
    content: bytes
    events: int


def inputs():
    """The files that every run needs, by name."""
    rows = [f"{store}\t{item}\t{CATEGORIES[item % 3]}\n" for store in ITEM_URLS for item in ITEMS]
    texts = {
        "catalog.tsv": "store\titem_id\tcategory\n" + "".join(rows),
        "layout.toml": LAYOUT,
        "consent.txt": "\n".join(CONSENTING),
    }
    return {name: text.encode() for name, text in texts.items()}


def log(day, number, views=200):
    """Item views, of which a few are of unknown items and a quarter are without consent."""
    rng, lines, events = random.Random(f"{day} {number}"), [], 0
    for _ in range(views):
        subscriber, start = rng.choice(SUBSCRIBERS), FIRST_DAY_MS + day * DAY_MS + rng.randrange(DAY_MS)
        item = rng.choice(ITEMS) if rng.random() > 0.01 else 99
        url = rng.choice(list(ITEM_URLS.values())).format(item if item in ITEMS else 99_999_999)
        lines.append(f"{subscriber}|{start}|{start + 5}|{url.partition('/')[0]}|http://{url}\n")
        events += subscriber in CONSENTING and item in ITEMS
    return Log("".join(lines).encode(), events)


def padded(plain, megabytes):
    """The log as a small zstd file that takes a while to read, since other sites' traffic follows it."""
    line = f"{SUBSCRIBERS[0]}|{FIRST_DAY_MS}|{FIRST_DAY_MS}|www.example.com|http://www.example.com/\n".encode()
    padding = zstd.compress(line * (10**6 // len(line)))
    return Log(zstd.compress(plain.content) + padding * megabytes, plain.events)


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("wb") as file:
            file.write(content)


def rows_of(export):
    """`events export` in an order that does not depend on the shards."""
    return sorted(map(tuple, list(csv.reader(io.StringIO(export)))[1:]))
