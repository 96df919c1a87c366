"""How a file's first records are read, for a dry run."""

import polars as pl

from aislemap.storage import filesystem
from extractor_svc.hosts import HostTable
from extractor_svc.layouts import Layout
from extractor_svc.reading.batch import RECORD_SCHEMA
from extractor_svc.reading.files import read_head
from extractor_svc.reading.inspection import Inspector
from extractor_svc.reading.reader import is_request, time_problems
from extractor_svc.reading.trials import first_records
from extractor_svc.reading.values import typed

_SCHEMA = pl.Schema({**RECORD_SCHEMA, "problem": pl.String()})


def preview(path: str, layout: Layout, hosts: HostTable, count: int) -> pl.DataFrame:
    """The batch's columns, for any host, and `problem`: why a record cannot be used, or an empty text."""
    found = [pl.DataFrame(schema=_SCHEMA)]
    if fit := Inspector(layout).fitted(path):
        scanned, report = first_records(fit, read_head(filesystem.location(path), layout), layout, hosts)
        records = pl.DataFrame(typed(scanned, layout, fit)).with_columns(scanned["line"], scanned["code"])
        problem = pl.when(is_request(scanned, layout)).then(time_problems(records["start"]).fill_null(""))
        found.append(records.with_columns(problem=problem.otherwise(pl.lit("not a request"))))
        found.append(pl.DataFrame(report.rejects, {"line": pl.Int64, "problem": pl.String}, orient="row"))
    records = pl.concat(found, how="diagonal").sort("line").head(count)
    skipped = fit.skipped_lines if fit else 0
    return records.with_columns(pl.col("line") + skipped, pl.col("piece").fill_null(0), unfinished=False)
