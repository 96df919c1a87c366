"""Imports events from analytics exports and tables: in this home, or on the extractor's server."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from aislemap.errors import BadInputError
from aislemap.ports.event_import import EventImport
from aislemap.ports.stores import STORE_NAME
from aislemap.privacy.consent_check import read_consent, withdraw
from aislemap.privacy.ledger_copy import open_ledger
from aislemap.privacy.pseudonyms import load_pseudonyms
from aislemap.settings import Settings
from aislemap.storage import filesystem
from aislemap_app.wiring import runs
from aislemap_app.wiring.extractor import embedded_stores
from aislemap_app.wiring.labeler import open_labeler
from aislemap_app.wiring.labelling import open_environment
from aislemap_app.workflows.label.sources import find_sources
from aislemap_app.workflows.label.summary import RunSummary
from extractor_svc.imports.files import read_actions
from extractor_svc.imports.importing import Importing, Source, survey
from extractor_svc.pipeline import Labelled

if TYPE_CHECKING:
    from aislemap.storage.events.spans import Limit


def import_files(settings: Settings, paths: Sequence[str], asked: EventImport) -> RunSummary:
    if not runs.runs_on_server(settings):
        return import_here(settings, [source.path for source in find_sources(paths, asked.options.paths)], asked)
    from aislemap.client.event_import import EventImportClient
    from aislemap.rpc.messages import from_message

    def located(path: str) -> str:
        return str(filesystem.location(path))

    with EventImportClient(settings) as client:
        summary = client.files(list(map(located, paths)), replace(asked, options=asked.options.with_paths(located)))
    return from_message(summary, RunSummary)


def import_here(
    settings: Settings, files: Sequence[str], asked: EventImport, given: Source | None = None
) -> RunSummary:
    """`given` stands in for files. Everything is read and checked once before anything is stored."""
    sources: Mapping[str, Source] = {file: partial(read_actions, filesystem.location(file), asked) for file in files}
    sources = {"": given} if given else sources
    pseudonyms, surveyed = load_pseudonyms(settings), survey(list(sources.values()))
    consent = read_consent(settings, asked.options.consent, pseudonyms)
    spellings = [*surveyed.stores, asked.store, *open_labeler(settings).stores()]
    named = {spelling: embedded_stores(settings).resolve(spelling) for spelling in spellings if spelling}
    if wrong := [spelling for spelling, store in named.items() if not re.fullmatch(STORE_NAME, store.name)]:
        raise BadInputError(f"{wrong[0][:80]!r} is neither a store's name nor a host")
    environment = open_environment(
        settings, asked.options, asked.timezone or "UTC", pseudonyms, consent, named.values()
    )
    consent.publish()
    environment.labeler.rejudge()

    refusals = surveyed.answers.standing_refusals()
    refusing = pseudonyms.of_column(refusals["id"])
    withdraw(
        settings, refusing.filter(consent.allows(refusals["id"], refusing, refusals["start"])), "an import of events"
    )
    names = {spelling: store.name for spelling, store in named.items()}
    importing = Importing(environment, surveyed, names, names.get(asked.store), open_ledger(settings).suppressed())

    def read(limits: Sequence["Limit"]) -> Iterator[tuple[str, Labelled]]:
        narrowed = consent.narrowed(limits)
        limited = importing._replace(environment=environment._replace(consent=narrowed, has_guests=True))
        return ((name, limited.label(actions)) for name, source in sources.items() for actions in source())

    return runs.import_events(settings, read, files, consent.terms.limits)
