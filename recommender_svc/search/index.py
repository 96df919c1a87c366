"""The search index: each document's terms, and each term's documents with their BM25 weights worked out."""

from collections.abc import Collection, Iterable
from functools import cached_property, lru_cache
from itertools import compress, islice
from typing import Any, NamedTuple

import numpy as np

from aislemap.formats import text
from aislemap.ordering import run_starts, stable_order
from recommender_svc.model_files import Model, Texts
from recommender_svc.offers import Offers
from recommender_svc.ragged import Array, Numbering, offsets, row_starts, take_rows

K1, B = 1.5, 0.75
TITLE_WEIGHT = 2
SHOWN_TITLE = 200
_MAX_COUNT = 65_535


class Documents(NamedTuple):
    ids: list[str]
    titles: list[str]
    texts: list[str]
    labels: list[str]


class Index:
    def __init__(self, model: Model) -> None:
        arrays = model.arrays
        self.facts, self._model = model.facts, model
        self.ids, self.titles, self.terms = Texts(arrays, "ids"), Texts(arrays, "titles"), Texts(arrays, "terms")
        self.labels, self.label_of = Texts(arrays, "labels"), arrays["label_of"]
        self.document_starts, self.document_terms = arrays["document_starts"], arrays["document_terms"]
        self.counts, self.title_counts = arrays["counts"], arrays["title_counts"]
        self.unit_weights, self.vsm_norms = arrays["unit_weights"], arrays["vsm_norms"]
        self.term_starts, self.postings = arrays["term_starts"], arrays["postings"]
        self.impacts, self.posting_counts = arrays["impacts"], arrays["posting_counts"]
        self.size = len(self.ids)
        # Each document's terms in their order, which an index of the first release does not know.
        self.sequence = arrays.get("sequence", np.zeros(0, np.int32))
        self.sequence_starts = arrays["sequence_starts"] if "sequence" in arrays else np.zeros(self.size + 1, np.int64)
        self.term_number = lru_cache(maxsize=1 << 16)(self.terms.number_of)

    @cached_property
    def offers(self) -> Offers:
        """Of the catalogue's index, whose documents are in their order."""
        return Offers(self._model)

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {document: number for number, document in enumerate(self.ids.all())}

    def postings_of(self, term: int) -> slice:
        return slice(*self.term_starts[term : term + 2].tolist())


def bm25_idf(documents: int, holding: Any) -> Any:
    return np.log1p((documents - holding + 0.5) / (holding + 0.5))


def vsm_idf(documents: int, holding: Any) -> Any:
    return np.log(documents / holding + 0.5)


class IndexBuilder:
    """Changes an index. Only new documents are tokenised; the weights are worked out afresh for all."""

    def __init__(self, old: Index | None = None) -> None:
        self._ids: list[str] = []
        self._titles: list[str] = []
        self._labels, self._terms, self._chunks = Numbering(), Numbering(), Numbering()
        self._chunk_terms = self._chunk_lengths = np.zeros(0, np.int64)
        self._label_of = [np.zeros(0, np.int64)]
        # Documents, terms, counts and counts in the title: an entry for each term of each document.
        self._entries = [(np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0, np.uint16), np.zeros(0, np.uint16))]
        self._sequences = [(np.zeros(0, np.int32), np.zeros(0, np.int64))]  # terms in order, and each document's count
        if old:
            self._sequences.append((old.sequence, np.diff(old.sequence_starts)))
            self._ids, self._titles = old.ids.all(), old.titles.all()
            self._terms.of([old.terms.all()])
            self._labels.of([old.labels.all()])
            self._label_of.append(old.label_of)
            documents = np.arange(old.size, dtype=np.int32).repeat(np.diff(old.document_starts))
            self._entries.append((documents, old.document_terms, old.counts, old.title_counts))

    def add(self, documents: Documents) -> None:
        keys = np.concatenate([self._keys(documents.titles) << 1 | 1, self._keys(documents.texts) << 1])
        in_order = keys[np.argsort(keys >> 32, kind="stable")] >> 1 & 0x7FFFFFFF
        self._sequences.append((in_order.astype(np.int32), np.bincount(keys >> 32, minlength=len(documents.ids))))
        keys.sort()
        heads = np.flatnonzero(run_starts(keys >> 1))
        counts, title_counts = np.diff(heads, append=len(keys)), np.add.reduceat(keys & 1, heads)
        numbers, terms = (keys[heads] >> 32) + len(self._ids), keys[heads] >> 1 & 0x7FFFFFFF
        counts, title_counts = (np.minimum(column, _MAX_COUNT).astype(np.uint16) for column in (counts, title_counts))
        self._entries.append((numbers.astype(np.int32), terms.astype(np.int32), counts, title_counts))
        self._ids += documents.ids
        self._titles += [title[:SHOWN_TITLE] for title in documents.titles]
        self._label_of.append(self._labels.of([documents.labels])[0])

    def _keys(self, texts: list[str]) -> Array:
        """Document and term of each word. What stands between spaces is stemmed only the first time that it is seen."""
        chunks, lengths = self._chunks.of(map(str.split, texts))
        fresh = islice(self._chunks.numbers, len(self._chunk_lengths), None)
        terms, counts = self._terms.of(text.terms(chunk, for_search=True) for chunk in fresh)
        self._chunk_terms = np.concatenate([self._chunk_terms, terms])
        self._chunk_lengths = np.concatenate([self._chunk_lengths, counts])
        chunk, places = take_rows(offsets(self._chunk_lengths), chunks)
        keys: Array = np.arange(len(texts)).repeat(lengths)[chunk] << 31 | self._chunk_terms[places]
        return keys

    def finish(self, facts: dict[str, Any], without: Collection[str] = ()) -> Model:
        """Of documents with one ID the last stays."""
        last = dict(zip(self._ids, range(len(self._ids)), strict=True))
        for removed in without:
            last.pop(removed, None)
        kept = np.zeros(len(self._ids), bool)
        kept[list(last.values())] = True
        documents, terms, counts, title_counts = map(np.concatenate, zip(*self._entries, strict=True))
        if not kept.all():
            live = kept[documents]
            documents = (kept.cumsum() - 1)[documents[live]]
            terms, counts, title_counts = terms[live], counts[live], title_counts[live]
        names = list(self._terms.numbers)
        used = sorted(np.flatnonzero(np.bincount(terms)).tolist(), key=names.__getitem__)
        renumbered = np.zeros(len(names), np.int32)
        renumbered[used] = np.arange(len(used))
        lists: dict[str, Iterable[str]] = {
            "ids": compress(self._ids, kept.tolist()),
            "titles": compress(self._titles, kept.tolist()),
            "terms": (names[term] for term in used),
            "labels": self._labels.numbers,
        }
        arrays = _weighted(documents, renumbered[terms], counts, title_counts, len(last), len(used))
        sequence, lengths = map(np.concatenate, zip(*self._sequences, strict=True))
        arrays |= {"sequence": renumbered[sequence[kept.repeat(lengths)]], "sequence_starts": offsets(lengths[kept])}
        for name, texts in lists.items():
            arrays |= Texts.packed(name, texts)
        return Model(facts, {**arrays, "label_of": np.concatenate(self._label_of)[kept].astype(np.int32)})


def _weighted(
    documents: Array, terms: Array, counts: Array, title_counts: Array, size: int, term_count: int
) -> dict[str, Array]:
    holding = np.bincount(terms, minlength=term_count)
    frequencies = counts + np.float32(TITLE_WEIGHT - 1) * title_counts
    lengths = np.bincount(documents, frequencies, size)
    damping = (K1 * (1 - B + B * lengths * size / max(lengths.sum(), 1))).astype(np.float32)
    idf = bm25_idf(size, holding).astype(np.float32)[terms]
    impacts = idf * frequencies / (frequencies + damping[documents])
    unit_weights = idf * (1 + np.log(frequencies))
    unit_weights /= np.sqrt(np.bincount(documents, unit_weights**2, size)).astype(np.float32)[documents]
    vsm_weights = counts * vsm_idf(size, holding)[terms]
    by_term = stable_order(terms)
    return {
        "document_starts": row_starts(documents, size),
        "document_terms": terms,
        "counts": counts,
        "title_counts": title_counts,
        "unit_weights": unit_weights,
        "vsm_norms": np.sqrt(np.bincount(documents, vsm_weights**2, size)),
        "term_starts": offsets(holding),
        "postings": documents[by_term].astype(np.int32),
        "impacts": impacts[by_term],
        "posting_counts": counts[by_term],
    }
