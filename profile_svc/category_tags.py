"""Finds the label that a page's `category` tag means, and keeps count of the tags that name none."""

import html
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime

from aislemap.formats.categories import split_path
from aislemap.ports.profile import MIN_SHOWN, UnknownCategory
from aislemap.privacy.instants import from_microseconds, microseconds
from aislemap.storage.database import Schema, open_database
from profile_svc.population import Population

SCHEMA = Schema(
    "category_tags",
    ["CREATE TABLE unknown_category_tags (tag TEXT PRIMARY KEY, actions BIGINT NOT NULL, seen BIGINT NOT NULL)"],
)
MAX_UNKNOWN_TAGS = 200
_FORGOTTEN_MICROSECONDS = 30 * 24 * 3600 * 10**6


class CategoryTags:
    def __init__(self, population: Population) -> None:
        self._labels = population.labels
        self._database = open_database(population.settings, SCHEMA)

    def codes(self, tags: Iterable[str]) -> dict[str, int]:
        """A tag is a label's ID, or the end of one label's path, in any case and with any usual separator."""
        tags = set(tags)
        codes = self._labels.resolve(tags)
        if meant := self._meant(tags - codes.keys()):
            by_id = self._labels.resolve(meant.values())
            codes |= {tag: by_id[label_id] for tag, label_id in meant.items() if label_id in by_id}
        return codes

    def note_unknown(self, tags: Iterable[str]) -> None:
        if not (counts := Counter(tags)):
            return
        now = microseconds(datetime.now(UTC))
        with self._database.transaction():
            self._database.execute("DELETE FROM unknown_category_tags WHERE seen < ?", now - _FORGOTTEN_MICROSECONDS)
            self._database.execute_many(
                """INSERT INTO unknown_category_tags VALUES (?, ?, ?) ON CONFLICT (tag)
                DO UPDATE SET actions = unknown_category_tags.actions + excluded.actions, seen = excluded.seen""",
                [(tag, count, now) for tag, count in counts.items()],
            )
            self._database.execute(
                """DELETE FROM unknown_category_tags WHERE tag NOT IN
                (SELECT tag FROM unknown_category_tags ORDER BY actions DESC, seen DESC LIMIT ?)""",
                MAX_UNKNOWN_TAGS,
            )

    def unknown(self) -> list[UnknownCategory]:
        query = "SELECT * FROM unknown_category_tags WHERE seen >= ? ORDER BY actions DESC, tag"
        rows = self._database.rows(query, microseconds(datetime.now(UTC)) - _FORGOTTEN_MICROSECONDS)
        known = self.codes(tag for tag, _, _ in rows)
        return [
            UnknownCategory(tag, actions if actions >= MIN_SHOWN else None, from_microseconds(seen).date())
            for tag, actions, seen in rows
            if tag not in known
        ]

    def _meant(self, tags: set[str]) -> dict[str, str]:
        """The label IDs of the tags that can mean only one."""
        if not tags:
            return {}
        tree = self._labels.tree()
        paths = {label.label_id: label.label for label in self._labels.standard()}
        whole, ends = defaultdict(set), defaultdict(set)
        for label_id, path in (paths or dict(zip(tree.ids, tree.names, strict=True))).items():
            levels = list(map(_words, split_path(path)))
            whole[" ".join(levels)].add(label_id)
            for depth in range(1, len(levels)):
                ends[" ".join(levels[depth:])].add(label_id)
        found = {tag: whole.get(words) or ends.get(words, set()) for tag in tags if (words := _words(tag))}
        return {tag: min(label_ids) for tag, label_ids in found.items() if len(label_ids) == 1}


def _words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", html.unescape(text)).casefold()))
