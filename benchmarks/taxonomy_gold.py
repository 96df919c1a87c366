"""The taxonomy's gold sets, and the parts of each that training never sees."""

import gzip
import hashlib
from collections.abc import Iterable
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
MARKETPLACES = "marketplaces.txt"
ONTO_GOOGLE = {"marketplaces": MARKETPLACES, **{f"{store}-en": STORES[store] for store in ("tiktok", "smzdm", "jd")}}
GOOGLE_LABELS = Path(__file__).with_name("taxonomy_google_labels.tsv")
TRANSLATIONS = "gold-google-to-en.tsv.gz"
LANGUAGES = ("zh", "de", "es", "ja")
_ENGLISH = "google-2015-en.txt"
_HELD_OUT_GOOGLE = (
    *("电子产品", "服饰", "服饰与配饰", "办公用品", "箱包/手袋", "箱包"),
    *("Electronics", "Apparel & Accessories", "Office Supplies", "Luggage & Bags"),
)
_SETS = {
    "google": ("google-2012-zh.txt", "google-2015-zh.txt", "gold-google-2012-to-2015.tsv"),
    "shopify": ("shopify-zh.txt", "google-2015-zh.txt", "gold-shopify-to-google.tsv"),
    "iab": ("iab-ad-product.txt", "iab-content.txt", "gold-iab-ad-product-to-content.tsv"),
    "smzdm": ("smzdm.txt", "jd.txt", "gold-smzdm-to-jd.tsv"),
}
SETS = (*_SETS, *LANGUAGES, *ONTO_GOOGLE)
FILES = sorted({*STORES.values(), *sum(_SETS.values(), ()), MARKETPLACES, TRANSLATIONS, _ENGLISH})


class GoldSet(NamedTuple):
    name: str
    source: list[Levels]
    target: list[Levels]
    answers: dict[Levels, set[Levels]]  # empty where the source has no match

    def is_held_out(self, path: Levels) -> bool:
        """Whole branches are held out, since a path's relatives give its answer away."""
        if self.name in ("google", "shopify", *LANGUAGES):
            roots = {each[0] for each in (path, *self.answers[path])}
            if (is_held := bool(roots.intersection(_HELD_OUT_GOOGLE))) or self.name != "shopify":
                return is_held
        if self.name in ("smzdm", "jd-en", "tiktok-en", "smzdm-en"):
            return self.name in ("smzdm", "jd-en")
        return int(digest(path[:2]), 16) % (4 if self.name == "marketplaces" else 2) == 0


def gold_set(data: Path, name: str) -> GoldSet:
    folder = data / "taxonomy"
    if name in ONTO_GOOGLE:
        source, target = paths_in(folder / ONTO_GOOGLE[name]), paths_in(folder / _ENGLISH)
        named = {digest(path): path for path in source + target}
        rows = (line.split("\t") for line in GOOGLE_LABELS.read_text(encoding="utf-8").splitlines()[1:])
        best = {named[path]: labels.split(",") for owner, path, labels in rows if owner == name}
        return GoldSet(name, source, target, {path: {named[at] for at in best[path] if at != "-"} for path in best})
    if name in LANGUAGES:
        lines = gzip.decompress((folder / TRANSLATIONS).read_bytes()).decode().splitlines()
        answers = _answers(line.partition("\t")[2] for line in lines if line.startswith(f"{name}\t"))
        source = paths_in(folder / _SETS["google"][0]) if name == "zh" else list(answers)
        return GoldSet(name, source, paths_in(folder / _ENGLISH), answers)
    source_file, target_file, gold = (folder / file for file in _SETS[name])
    answers = _answers(gold.read_text(encoding="utf-8").splitlines())
    return GoldSet(name, paths_in(source_file), paths_in(target_file), answers)


def _answers(lines: Iterable[str]) -> dict[Levels, set[Levels]]:
    answers: dict[Levels, set[Levels]] = {}
    for line in lines:
        path, _, answer = line.partition("\t")
        answers.setdefault(levels_of(path), set()).update([levels_of(answer)] if answer else [])
    return answers


def paths_in(file: Path) -> list[Levels]:
    return list(dict.fromkeys(levels_of(line) for line in file.read_text(encoding="utf-8").splitlines() if line))


def digest(*paths: Levels) -> str:
    """Our labels name paths by hash, as the stores' trees may not be redistributed."""
    return hashlib.sha256("\t".join(map(join_path, paths)).encode()).hexdigest()[:10]
