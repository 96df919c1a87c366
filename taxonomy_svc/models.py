"""The two methods behind one face. Importing this loads NumPy; POT and gensim load only when they are used."""

from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from aislemap.formats.categories import join_path
from aislemap.ports.taxonomy import Candidate, Evidence, Explanation, Method
from aislemap.progress import Progress, unwatched
from taxonomy_svc.embeddings import Embeddings
from taxonomy_svc.encoder import Floats
from taxonomy_svc.matching.matcher import Matching
from taxonomy_svc.matching.network import shipped
from taxonomy_svc.matching.trees import Embed
from taxonomy_svc.names import Levels
from taxonomy_svc.options import TaxonomySettings
from taxonomy_svc.verdicts import Option, Titles, answers

if TYPE_CHECKING:
    from taxonomy_svc.wmd import WmdIndex

_RUNNERS_UP = 4
_SHOWN_EVIDENCE = {
    "name_meaning": "names mean alike",
    "name_spelling": "names are spelt alike",
    "name_gloss": "a dictionary gives the names the same sense",
    "source_is_a_kind_of_target": "the glossary has it as a kind of the label",
    "path_meaning": "paths mean alike",
    "path_spelling": "paths are spelt alike",
    "source_word_movement": "words move little",
    "titles": "item titles are alike",
    "parent_matches_parent": "the parents match",
    "parent_matches_target": "its parent matches the label",
    "siblings_within_parent": "its siblings go to the same branch",
    "children_within_target": "its children go below the label",
    "claimed_by_rivals": "another path is the label's match",
}


class Models:
    def __init__(self, options: TaxonomySettings, folder: Path) -> None:
        self._options = options
        cache = Path(options.cache or folder / "vectors.sqlite").expanduser()
        self._embeddings = {model: Embeddings(model, cache) for model in options.models}
        self.embeddings = self._embeddings[options.model]

    def embeds(self, progress: Progress = unwatched) -> list[Embed]:
        return [partial(self._embeddings[model].embed, progress=progress) for model in self._options.models]

    def embed_by_both(self, texts: Sequence[str]) -> Floats:
        return np.hstack([embed(texts) for embed in self.embeds()])

    def options(
        self, source: Titles, target: Titles, progress: Progress = unwatched, top: int = 8, method: Method = "blend"
    ) -> dict[Levels, list[Option]]:
        if method == "blend":
            return self._matching(source, target, top, progress).options(list(source), top)
        targets, found = list(target), {}
        searches = self._index(targets, progress).nearest(list(source), top)
        for done, (path, neighbours) in enumerate(zip(source, searches, strict=True)):
            progress(done, len(source))
            found[path] = [_by_distance(targets[at], distance) for distance, at in neighbours]
        return found

    def published_merge(
        self, incoming: Sequence[Levels], standard: Sequence[Levels], fixed: bool
    ) -> list[list[Option]]:
        paths = [*standard, *incoming]
        is_label = np.arange(len(paths)) < len(standard)
        index = self._index(paths, unwatched)
        for at, [(distance, _)] in enumerate(index.nearest(incoming, 1, is_label), len(standard)):
            is_label[at] = distance > self._options.epsilon and not fixed
        # As in the paper, paths are mapped once the tree is whole.
        mapped = enumerate(index.nearest(incoming, 2, is_label), len(standard))
        return [
            [_by_distance(paths[at], distance) for distance, at in sorted(found, key=lambda pair: pair[1] != own)]
            for own, found in mapped
        ]

    def explain(
        self, path: Levels, family: Titles, labels: Titles, label: Levels | None, method: Method
    ) -> Explanation:
        """`family` is the path with its relatives in its store. With no `label`, the best one is explained."""
        matching = self._matching(family, labels, 1, unwatched) if method == "blend" else None
        top = _RUNNERS_UP + 1
        found = matching.options([path], top) if matching else self.options({path: ()}, labels, top=top, method=method)
        ranked = answers(found[path])
        label = label or ranked[0].target
        values = matching.evidence_for(path, label) if matching else {}
        flow = self._index([label], unwatched).flow(path, 0)
        return Explanation(
            source=join_path(path),
            target=join_path(label),
            confidence=round(ranked[0].chance, 4),
            decision="",
            distance=sum(each.share * each.distance for each in flow),
            flow=flow,
            evidence=[Evidence(shown, round(values[name], 3)) for name, shown in _SHOWN_EVIDENCE.items() if values],
            runners_up=[
                Candidate(join_path(each.target), round(each.chance, 4)) for each in ranked if each.target != label
            ][:_RUNNERS_UP],
        )

    def _matching(self, source: Titles, target: Titles, top: int, progress: Progress) -> Matching:
        return Matching(source, target, self.embeds(progress), top, progress).run(shipped()[0])

    def _index(self, targets: Sequence[Levels], progress: Progress) -> "WmdIndex":
        from taxonomy_svc.wmd import WmdIndex

        return WmdIndex(targets, self._word_vectors or partial(self.embeddings.embed, progress=progress))

    @cached_property
    def _word_vectors(self) -> Embed | None:
        if not self._options.vectors:
            return None
        from taxonomy_svc.word2vec import WordVectors

        return WordVectors(Path(self._options.vectors).expanduser()).embed


def _by_distance(target: Levels, distance: float) -> Option:
    score = 1 / (1 + distance)
    return Option(target, score, score, 0.0, score, score)
