"""Looks at a run's files, and plans what to read of each."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from aislemap.errors import BadInputError
from aislemap.storage import filesystem
from aislemap.storage.events import EventLog
from aislemap.storage.events.spans import FinishedFile
from aislemap_app.workflows.label.content import Content
from aislemap_app.workflows.label.positions import Locator
from aislemap_app.workflows.label.readings import FilePlan, Recipe, plan_file
from aislemap_app.workflows.label.sources import Source, digest
from extractor_svc.fingerprints import COVERED_BYTES, fingerprint
from extractor_svc.pipeline import Labelling
from extractor_svc.reading.inspection import Inspector, OtherLogError
from extractor_svc.reading.pieces import Fit

_MOST_FAILURES = 100  # of the first files, before the layout is taken to fit none
_THREADS = 8


class _File(NamedTuple):
    source: Source
    fit: Fit


class Survey:
    def __init__(self, log: EventLog, labelling: Labelling, recipe: Recipe, sources: list[Source]) -> None:
        self._log, self._layout, self._recipe = log, labelling.layout, recipe
        self._locator = Locator(log.spans, labelling.pseudonyms)
        self._sources = sources
        self._finished = log.spans.finished_files([source.path for source in sources])
        self._way = digest(recipe.meaning, recipe.reach, log.state["epoch"])
        self._seals: dict[str, str] = {}
        self.failures: dict[str, str] = {}
        self.other_logs: list[str] = []  # why each was passed over
        self._empty: list[Source] = []
        self._already_read: list[Source] = []

    def rounds(self) -> Iterator[list[FilePlan]]:
        """Files that start alike may be copies, so each waits until the shorter ones are committed."""
        files = self._fitted([source for source in self._sources if not self._is_unchanged(source)])
        files.sort(key=lambda file: (not file.fit.splittable, file.source.size))
        later, copies, first = defaultdict[int, list[_File]](list), Counter[str](), []
        for file, plan in self._planned(files):
            if copies[plan.head]:
                later[copies[plan.head]].append(file)
            else:
                first.append(plan)
            copies[plan.head] += 1
        yield first
        for files in later.values():
            yield [plan for _, plan in self._planned(files)]

    def has_settled(self) -> bool:
        return bool(self._empty or self._already_read)

    def take_settled(self) -> tuple[list[Source], list[Source]]:
        """The files that need no plan: those with no record, and those that were read before."""
        settled, self._empty, self._already_read = (self._empty, self._already_read), [], []
        return settled

    def notes(self) -> list[str]:
        count = len(self.other_logs)
        return [f"{count} files hold no requests, and were passed over: {self.other_logs[0]}"] if count else []

    def finished(self, sources: list[Source]) -> list[FinishedFile]:
        seals = [self._seals[source.path] for source in sources if source.path in self._seals]
        sealed = [FinishedFile(seal, 0, "", self._way) for seal in seals]
        files = [FinishedFile(source.path, source.size, _stamp(source), self._way) for source in sources]
        return [file for file in files if self._finished.get(file.name) != file] + sealed

    def _is_unchanged(self, source: Source) -> bool:
        if self._finished.get(source.path) != (source.path, source.size, _stamp(source), self._way):
            return False
        self._already_read.append(source)
        return True

    def _fitted(self, sources: list[Source]) -> list[_File]:
        """Fits the layout to every file before any is labelled, so that a wrong one stops the run early."""
        files, inspector = list[_File](), Inspector(self._layout)
        for source in sources:
            try:
                if not (fit := inspector.fitted(source.path)):
                    self._empty.append(source)
                elif not fit.splittable and self._is_sealed(source):
                    self._already_read.append(source)
                else:
                    files.append(_File(source, fit))
            except OtherLogError as error:
                self.other_logs.append(str(error))
            except BadInputError as error:
                self.failures[source.path] = str(error)
                if len(self.failures) > _MOST_FAILURES and not files:
                    break
        return files

    def _is_sealed(self, source: Source) -> bool:
        """A packed file that was only renamed or copied is known without unpacking it."""
        with filesystem.location(source.path).open("rb") as file:

            def read_at(offset: int, size: int) -> bytes:
                file.seek(offset)
                return file.read(size)

            seal = self._seals[source.path] = digest(source.size, fingerprint(read_at, source.size), read_at(0, 4096))
        return any(file.recipe == self._way for file in self._log.spans.finished_files([seal]).values())

    def _planned(self, files: list[_File]) -> list[tuple[_File, FilePlan]]:
        is_quick = all(file.fit.splittable and "://" not in file.source.path for file in files)
        with ThreadPoolExecutor(_THREADS) as pool:
            plans = list((map if is_quick else pool.map)(self._plan, files))
        return [(file, plan) for file, plan in zip(files, plans, strict=True) if plan]

    def _plan(self, file: _File) -> FilePlan | None:
        source, fit = file
        before = self._finished.get(source.path)
        is_rewritten = bool(before and before.size == source.size > COVERED_BYTES and before.stamp != _stamp(source))
        try:
            with Content(source.path, self._layout, fit) as content:
                position = self._locator.position(source, fit, content)
                return plan_file(source, fit, content, position, self._recipe, is_rewritten)
        except BadInputError as error:
            self.failures[source.path] = str(error)
            return None


def _stamp(source: Source) -> str:
    return f"{source.inode} {source.modified} {source.changed}"
