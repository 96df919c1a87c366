"""Finds the spans that a file holds, whatever its name and packing, and the place where its new content starts."""

import codecs
from collections import defaultdict
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from aislemap.privacy.pseudonyms import Pseudonyms
from aislemap.storage.events.spans import Span, Spans
from aislemap_app.workflows.label.content import Content
from aislemap_app.workflows.label.sources import Source
from extractor_svc.reading.pieces import Fit

_SHORT_HEAD_BYTES = 16
_FOOTER_BYTES = 4096


class Placed(NamedTuple):
    """A span in a file. A joined file holds several logs, each with its own base."""

    span: Span
    base: int
    start: int  # in the file; a log's first span takes the comments before it too


class Position(NamedTuple):
    head: str  # of the file's first log
    known: list[Placed]
    rest: Placed | None  # a span for the new content, with no ID and no end yet
    has_longer_twin: bool  # a log that starts alike goes on differently, or further


class Locator:
    def __init__(self, spans: Spans, pseudonyms: Pseudonyms) -> None:
        self._spans, self._pseudonyms = spans, pseudonyms

    def position(self, source: Source, fit: Fit, content: Content) -> Position:
        start = 0 if fit.parquet else fit.skipped_bytes
        if fit.parquet:
            base, line = 0, content.read(max(source.size - _FOOTER_BYTES, 0), _FOOTER_BYTES) + b"\n"
        else:
            base, line = content.first_record(start)
        heads = self._heads(line)
        first_head, known, has_twin = heads[0], list[Placed](), False
        rest = Placed(Span(0, heads[0], 0, 0), base, start)
        while line:
            candidates = self._spans.by_head(heads)
            chain = _chain(candidates, source, fit, content, base)
            has_twin |= len(candidates) > len(chain)
            if not chain:
                break
            known += [Placed(span, base, base + span.start if span.parent else start) for span in chain]
            last = chain[-1]
            if fit.parquet or not last.end:
                return Position(first_head, known, None, has_twin)
            start = base + last.end
            rest = Placed(Span(0, heads[0], last.id, last.end), base, start)
            if last.cut_at is not None and (following := content.read(start, 1)) and following not in b"\r\n":
                known[-1] = known[-1]._replace(span=replace(last, is_outgrown=True))
                rest = Placed(replace(rest.span, start=last.cut_at), base, base + last.cut_at)
                break
            base, line = content.first_record(start + (last.cut_at is not None))
            heads = self._heads(line)
        return Position(first_head, known, rest if line else None, has_twin)

    def _heads(self, line: bytes) -> list[str]:
        """A log is filed under the first: by its first record, or by that record's start while it is unfinished."""
        record = line.removeprefix(codecs.BOM_UTF8).strip(b"\r\n \0")
        texts = [b"\xfe" + record, b"\xfd" + record[:_SHORT_HEAD_BYTES]]
        heads = [digest[:24] for digest in self._pseudonyms.of_many(texts)]
        return heads if line.endswith(b"\n") else heads[::-1]


def _chain(candidates: list[Span], source: Source, fit: Fit, content: Content, base: int) -> list[Span]:
    """The longest run of spans that the content begins with. One that ends nowhere stands for the whole file."""
    if not fit.splittable:  # the first release knew a packed file by its size on disk
        for span in candidates:
            if span.check is None and span.end == source.size:
                return [replace(span, parent=0, start=0, end=0)]

    def matches(span: Span) -> bool:
        check = content.fingerprint(base, span.end)
        return check is not None and span.check in (check, None)

    spans = {span.id: _counted_from(span, base) for span in candidates}
    last = max(spans.values(), key=attrgetter("end"), default=None)
    if last and not matches(last):
        children, last = defaultdict[int, list[Span]](list), None
        for span in spans.values():
            children[span.parent].append(span)
        trying = children[0]
        while trying:
            if matches(span := trying.pop()):
                last = span if not last or span.end > last.end else last
                trying += children[span.id]
    chain = []
    while last:
        chain.append(last)
        last = spans.get(last.parent)
    return chain[::-1]


def _counted_from(span: Span, base: int) -> Span:
    """The first release's offsets count from the file's start."""
    if span.check is not None:
        return span
    return replace(span, start=max(span.start - base, 0), end=max(span.end - base, 1))
