"""Wires the catalogue import, which runs where the labeler does."""

from collections.abc import Iterable
from functools import partial

import msgspec
import polars as pl

from aislemap.ports.labeler import ImportOptions, ImportSummary
from aislemap.progress import Progress, unwatched
from aislemap.settings import Settings
from aislemap_app.wiring.labeler import embedded_labeler

_AS_USUAL = ImportOptions()


def import_items(
    settings: Settings,
    batches: Iterable[pl.DataFrame],
    options: ImportOptions = _AS_USUAL,
    progress: Progress = unwatched,
) -> ImportSummary:
    if not settings.endpoint("labeler"):
        return _import_here(settings, batches, options, progress)
    from aislemap.client.labeler import LabelerClient
    from aislemap.rpc.messages import from_message

    with LabelerClient(settings) as client:
        summary = client.import_items(batches, progress=progress, **msgspec.structs.asdict(options))
    return from_message(summary, ImportSummary)


def _import_here(
    settings: Settings, batches: Iterable[pl.DataFrame], options: ImportOptions, progress: Progress
) -> ImportSummary:
    from aislemap.privacy.sensitive import current_sensitivity
    from aislemap_app.wiring.extractor import embedded_stores
    from aislemap_app.wiring.stored_events import follow_catalog
    from aislemap_app.wiring.taxonomy import open_taxonomy
    from aislemap_app.workflows.catalog_import.run import Ports, ingest

    def guess(examples: Iterable[pl.DataFrame], titles: pl.Series) -> pl.Series:
        from labeler_svc.inference import inferred_labels

        return inferred_labels(examples, titles, taxonomy.embed_titles)

    labeler, taxonomy = embedded_labeler(settings), open_taxonomy(settings)
    ports = Ports(
        labeler=labeler,
        taxonomy=taxonomy,
        stores=embedded_stores(settings),
        sensitivity=current_sensitivity(settings),
        guess=guess,
        follow=partial(follow_catalog, settings, labeler),
        scratch=settings.folder("scratch"),
    )
    return ingest(ports, batches, options, progress)


def copy_catalog(source: Settings, target: Settings) -> None:
    embedded_labeler(target).take_over(embedded_labeler(source))
