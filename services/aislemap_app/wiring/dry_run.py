"""`label --dry-run`."""

from collections.abc import Sequence

import polars as pl

from aislemap.ports.extractor import LabelOptions
from aislemap.settings import Settings
from aislemap_app.wiring.extractor import open_extractor
from aislemap_app.wiring.labelling import open_holders
from aislemap_app.workflows.label.sources import find_sources
from extractor_svc.dry_run import first_records
from extractor_svc.layouts import Layout
from extractor_svc.reading.inspection import OtherLogError

MAX_FILES = 5


def preview_logs(
    settings: Settings, paths: Sequence[str], layout: Layout, options: LabelOptions, not_logs: Sequence[str]
) -> pl.DataFrame:
    """The first records of the first files that hold requests."""
    extractor, reading = open_extractor(settings), open_holders(options, layout.timezone)
    holders = reading.result() if reading else None
    shown, passed_over = [], []
    for source in find_sources(paths, [*not_logs, *options.paths]):
        try:
            shown.append(first_records(source.path, layout, extractor, holders))
        except OtherLogError as error:
            passed_over.append(error)
        if len(shown) == MAX_FILES:
            break
    if not shown:
        raise passed_over[0]
    return pl.concat(shown)
