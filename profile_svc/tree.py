"""The labels that profiles have met. Each has a small code that never changes, so that facts are plain numbers."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import polars as pl

from aislemap.errors import LimitError, NotFoundError, RefusedError
from aislemap.formats.categories import ID_DIGITS, join_path, lineage, split_path
from aislemap.ports.taxonomy import Label
from aislemap.privacy.sensitive import Sensitivity, current_sensitivity
from aislemap.settings import Settings
from aislemap.storage.database import Database
from profile_svc.database import Counters, read_counters
from profile_svc.facts import MAX_LABELS, Column, Mask


class Tree:
    def __init__(self, rows: Sequence[tuple[str, str, int, int]]) -> None:
        self.ids = [row[0] for row in rows]
        self.names = [row[1] for row in rows]
        self.versions = [row[2] for row in rows]
        self.shown: Mask = ~np.array([row[3] for row in rows], bool)
        self.size = len(rows)
        self.codes = {label_id: code for code, label_id in enumerate(self.ids)}
        self.rank = np.argsort(np.argsort(np.array(self.ids, str)))
        parent = np.array([*(self.codes.get(label_id[:-ID_DIGITS], -1) for label_id in self.ids), -1])
        levels = [np.arange(self.size)]
        while (above := parent[levels[-1]]).max(initial=-1) >= 0:
            levels.append(above)
        self.lineages: Column = np.stack(levels, axis=1)
        """A row for each label: itself, its parent and so on up, then -1."""

    def under(self, code: int) -> Mask:
        return np.asarray((self.lineages == code).any(axis=1))

    def levels(self) -> Column:
        """A row for each depth from the roots down: each label's ancestor there, or `size` if the label lies above."""
        steps_up = (self.lineages >= 0).sum(axis=1) - 1 - np.arange(self.lineages.shape[1])[:, None]
        return np.where(steps_up >= 0, self.lineages[np.arange(self.size), steps_up], self.size).astype(np.int32)

    def upward(self, labels: Column) -> tuple[Column, Column]:
        """Pairs each position with its label and with every ancestor, sensitive ones left out."""
        nodes = self.lineages[labels]
        rows, levels = np.nonzero((nodes >= 0) & self.shown[nodes])
        return rows, nodes[rows, levels]

    def find(self, category: str) -> int | None:
        if (code := self.codes.get(category.strip())) is not None:
            return code
        path = join_path(split_path(category))
        return self.names.index(path) if path in self.names else None


class Labels:
    """Keeps the Tree in step with the database and with the sensitive rules, which can grow at any time."""

    def __init__(self, settings: Settings, database: Database, standard: Callable[[], list[Label]]) -> None:
        self._settings = settings
        self._database = database
        self.standard = standard
        self._tree = (-1, Tree([]))

    def sensitivity(self) -> Sensitivity:
        return current_sensitivity(self._settings)

    def tree(self, counters: Counters | None = None) -> Tree:
        counters = counters or read_counters(self._database)
        if counters.rules != self.sensitivity().fingerprint:
            self._judge_again()
            counters = read_counters(self._database)
        cached = self._tree
        if cached[0] != counters.labels:
            rows = self._database.rows("SELECT label_id, label, version, sensitive FROM profile_labels ORDER BY code")
            cached = self._tree = counters.labels, Tree(rows)
        return cached[1]

    def add(self, labels: Iterable[tuple[str, str, int]]) -> Tree:
        """Takes in (label ID, label, taxonomy version) with the ancestors. The newest version names a label."""
        tree = self.tree()
        news: dict[str, tuple[int, str]] = {}
        for label_id, label, version in labels:
            code = tree.codes.get(label_id)
            if code is not None and (tree.names[code] == label or tree.versions[code] >= version):
                continue
            levels = split_path(label)
            above = [(node, join_path(levels[:depth])) for depth, node in enumerate(lineage(label_id)[:-1], 1)]
            for node, name in [*above, (label_id, label)]:
                news[node] = max(news.get(node, (version, name)), (version, name))
        if not news:
            return tree
        if tree.size + len(news) > MAX_LABELS:
            raise LimitError(f"profiles hold at most {MAX_LABELS:,} categories")
        topics = self.sensitivity().topics_of_paths(pl.Series([name for _, name in news.values()]))
        rows = [
            (node, name, version, int(bool(topic)))
            for (node, (version, name)), topic in zip(news.items(), topics, strict=True)
        ]
        with self._database.transaction():
            self._database.execute_many(
                """INSERT INTO profile_labels
                VALUES ((SELECT coalesce(max(code) + 1, 0) FROM profile_labels), ?, ?, ?, ?)
                ON CONFLICT (label_id) DO UPDATE
                SET label = excluded.label, version = excluded.version, sensitive = excluded.sensitive
                WHERE excluded.version > profile_labels.version""",
                sorted(rows),
            )
            self._database.execute("UPDATE profile_counters SET labels = labels + 1")
        return self.tree()

    def resolve(self, categories: Iterable[str]) -> dict[str, int]:
        """The codes of those categories that exist, looking in the standard tree for any that no event has had."""
        tree = self.tree()
        codes = {category: tree.find(category) for category in set(categories)}
        if missing := [category for category, code in codes.items() if code is None]:
            spellings = {join_path(split_path(category)) for category in missing}
            standard = self.standard()
            tree = self.add((one.label_id, one.label, 0) for one in standard if spellings & {one.label_id, one.label})
            codes.update((category, tree.find(category)) for category in missing)
        return {category: code for category, code in codes.items() if code is not None}

    def code(self, category: str) -> int:
        """The code of a category that may be tied to a person."""
        code = self.resolve([category]).get(category)
        if code is not None and self.tree().shown[code]:
            return code
        if code is not None or self.sensitivity().is_sensitive(category):
            raise RefusedError(f"{category!r} is a sensitive category, which is never tied to a person")
        raise NotFoundError(f"no category is named {category!r}: give its label ID, or its whole path from the root")

    def _judge_again(self) -> None:
        rules = self.sensitivity()
        with self._database.transaction():
            labels = [label for (label,) in self._database.rows("SELECT label FROM profile_labels ORDER BY code")]
            topics = rules.topics_of_paths(pl.Series(labels, dtype=pl.String)) if labels else ()
            verdicts = [(int(bool(topic)), code) for code, topic in enumerate(topics)]
            self._database.execute_many("UPDATE profile_labels SET sensitive = ? WHERE code = ?", verdicts)
            self._database.execute("UPDATE profile_counters SET labels = labels + 1, rules = ?", rules.fingerprint)
