"""The taxonomy's gold sets, and the parts of each that training never sees."""

import hashlib
from pathlib import Path
from typing import NamedTuple

from aislemap.formats.categories import join_path
from taxonomy_svc.names import Levels, levels_of

STORES = {
    "jd": "jd.txt",
    "jd-menu": "jd-menu.txt",
    "smzdm": "smzdm.txt",
    "tiktok": "tiktok-shop.txt",
    "taobao": "taobao-style.txt",
}
_HELD_OUT_GOOGLE = ("电子产品", "服饰", "办公用品", "箱包/手袋")
_SETS = {
    "google": ("google-2012-zh.txt", "google-2015-zh.txt", "gold-google-2012-to-2015.tsv"),
    "shopify": ("shopify-zh.txt", "google-2015-zh.txt", "gold-shopify-to-google.tsv"),
    "iab": ("iab-ad-product.txt", "iab-content.txt", "gold-iab-ad-product-to-content.tsv"),
    "smzdm": ("smzdm.txt", "jd.txt", "gold-smzdm-to-jd.tsv"),
}
SETS = tuple(_SETS)


class GoldSet(NamedTuple):
    name: str
    source_file: Path
    target_file: Path
    answers: dict[Levels, set[Levels]]  # empty where the source has no match

    def is_held_out(self, path: Levels) -> bool:
        """Whole branches are held out, since a path's relatives give its answer away."""
        if self.name == "google":
            return path[0] in _HELD_OUT_GOOGLE
        return self.name == "smzdm" or int(digest(path[:2]), 16) % 2 == 0


def gold_set(data: Path, name: str) -> GoldSet:
    source, target, gold = (data / "taxonomy" / file for file in _SETS[name])
    answers: dict[Levels, set[Levels]] = {}
    for line in gold.read_text(encoding="utf-8").splitlines():
        path, _, answer = line.partition("\t")
        answers.setdefault(levels_of(path), set()).update([levels_of(answer)] if answer else [])
    return GoldSet(name, source, target, answers)


def paths_in(file: Path) -> list[Levels]:
    return list(dict.fromkeys(levels_of(line) for line in file.read_text(encoding="utf-8").splitlines() if line))


def digest(*paths: Levels) -> str:
    """Our labels name paths by hash, as the stores' trees may not be redistributed."""
    return hashlib.sha256("\t".join(map(join_path, paths)).encode()).hexdigest()[:10]
