"""Fits a layout to each file of a run before any is labelled, so that a wrong one never ends as a quiet zero."""

import io
import re
from contextlib import suppress
from functools import cache
from itertools import repeat

from msgspec.structs import replace

from aislemap.errors import BadInputError
from aislemap.storage import filesystem
from extractor_svc.hosts import HostTable
from extractor_svc.kernel import memory as m
from extractor_svc.layouts import Layout, load_layout, presets
from extractor_svc.reading import trials
from extractor_svc.reading.files import Head, bare, read_head
from extractor_svc.reading.fitting import OtherLogError, placed, possible_fits, requests_after_other_log
from extractor_svc.reading.parquet import parquet_fit
from extractor_svc.reading.pieces import Fit, naming
from extractor_svc.reading.sieve import Sieve

__all__ = ["Inspector", "OtherLogError"]
_GLANCE_BYTES = 1 << 13
_MOST_HINTS = 5  # each tries every preset
_WIDE_SAMPLE_BYTES = 16 << 20  # for a log in which requests may be few among other lines
_CLASSES = bytes.maketrans(
    b"0123456789" + bytes(range(65, 91)) + bytes(range(97, 123)) + bytes(range(128, 256)), b"0" * 10 + b"a" * 180
)


class Inspector:
    """Inspects a file in full, unless its first record looks just like that of one that passed."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._sieve = Sieve(_no_hosts(), m.KEEP_EVERY_RECORD)
        self._last: Fit | None = None
        self._passed: set[object] = set()
        self._hints = repeat(True, _MOST_HINTS)

    def fitted(self, name: str) -> Fit | None:
        """None if the file has no record yet. It raises unless the columns hold what the layout says."""
        path, layout = filesystem.location(name), self._layout
        if layout.other_files and re.match(layout.other_files, path.name):
            raise OtherLogError(f"{name} is not a log of requests")
        if self._last:
            start = read_head(path, layout, _GLANCE_BYTES)
            if self._look(fit := placed(self._last, start), start) in self._passed:
                return fit
        head = read_head(path, layout)
        try:
            if not (found := _inspected(head, layout)):
                return None
        except BadInputError as error:
            is_read = isinstance(error, trials.NoHostError | OtherLogError) and not layout.other_lines
            hint = _fitting_preset(head, layout) if not is_read and next(self._hints, False) else ""
            raise type(error)(naming(name, error) + hint) from error
        if not found.parquet and (look := self._look(found, head)):
            self._last = found
            self._passed.add(look)
        return found

    def _look(self, fit: Fit, head: Head) -> object:
        """What decides how a file is read: its header, and the kinds of characters in its first record's columns."""
        lines = [bare(line) for line in head.content.split(b"\n", fit.skipped_lines + 8)[: fit.skipped_lines + 8]]
        record = next((line for line in lines[fit.skipped_lines :] if line and not line.startswith(b"#")), b"")
        self._sieve.use(trials.with_url_as_agent(fit.form))
        list(self._sieve.sift(io.BytesIO(record)))
        if not (values := self._sieve.take_one()):
            return None
        url, written = (values[column].decode() for column in (m.URL, m.AGENT))
        shapes = [values[column].translate(_CLASSES) for column in (m.START, m.END)]
        return (
            replace(fit, skipped_bytes=0, splittable=False, zeros=0, written=0), *lines[: fit.skipped_lines][-1:],
            bool(re.match(trials.HAS_HOST, url)), bool(re.match(trials.IS_URL, written)), record.count(b'"'), *shapes,
            frozenset(values[m.SUBSCRIBER].translate(_CLASSES)), bool(re.match(trials.IS_WHOLE_URL, written)),
        )  # fmt: skip


def _inspected(head: Head, layout: Layout) -> Fit | None:
    if not head.content.strip(b" \t\r\n\0"):
        return None
    if layout.syntax == "zeek" and (requests := requests_after_other_log(head, layout)):
        fit = _inspected(requests, layout)
        return fit and placed(replace(fit, skipped_lines=0), head)
    fits = [parquet_fit(head.path, layout)] if head.is_parquet else possible_fits(head, layout)
    best = _best([trials.tried(fit, head, layout, _no_hosts()) for fit in fits])
    if layout.other_lines and best.records.is_empty() and best.report.records:
        head = read_head(head.path, layout, _WIDE_SAMPLE_BYTES)
        best = _best([trials.tried(fit, head, layout, _no_hosts()) for fit in fits])
        if best.records.is_empty():
            raise OtherLogError(f"no line of {head.path} is a request in this layout")
    trials.check(best, head, layout)
    return replace(best.fit, is_proxy=best.shows_a_proxy(layout)) if best.report.records else None


def _best(tried: list[trials.Trial]) -> trials.Trial:
    """The first that reads the most. Where honouring quotes changes nothing yet, a later line may need it."""
    best, *others = tried
    for trial in others:
        urls, best_urls = trial.sound_urls(), best.sound_urls()
        has_quotes = any(step.flags & m.QUOTES for step in trial.fit.form.steps)
        is_better = (len(urls), -trial.report.malformed) > (len(best_urls), -best.report.malformed)
        if is_better or (urls == best_urls and has_quotes):
            best = trial
    return best


def _fitting_preset(head: Head, layout: Layout) -> str:
    for name in presets():
        if (preset := load_layout(name)).columns == layout.columns:
            continue
        with suppress(BadInputError):
            try:
                if _inspected(head, preset):
                    return f"; it fits --layout {name}"
            except trials.NoHostError:
                return f"; it fits --layout {name} with --host"
    return ""


@cache
def _no_hosts() -> HostTable:
    return HostTable()
