"""The spreadsheet in which people check doubtful mappings, and the corrections that it brings back."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from aislemap.errors import BadInputError
from aislemap.formats.spreadsheets import as_text_cells, from_text_cells
from aislemap.formats.table_options import AS_IS, TableOptions
from aislemap.formats.tables import ROW, Columns, read_table
from aislemap.ports.taxonomy import Correction, Mapping
from aislemap.storage import filesystem

_FIELDS = ("store", "category", "items", "confidence", "decision", "label_id", "label", "suggestion")
_COLUMNS = Columns(("store", "category"), aliases=dict.fromkeys((*_FIELDS[2:], "correction", "exported"), ()))


def review_sheet(mappings: Sequence[Mapping]) -> pl.DataFrame:
    """`exported` repeats the label, so that a label edited in place can be told from one that has since moved."""
    schema = {**dict.fromkeys(_FIELDS, pl.String()), "items": pl.Int64(), "confidence": pl.Float64()}
    sheet = pl.DataFrame([[getattr(each, name) for name in _FIELDS] for each in mappings], schema, orient="row")
    return sheet.with_columns(
        pl.col("suggestion").replace("", None),
        correction=pl.lit(None, pl.String),
        exported=pl.format("{} {}", "label_id", "label"),
    )


def write_sheet(sheet: pl.DataFrame, path: Path) -> None:
    if (suffix := path.suffix.lower()) not in (".xlsx", ".csv", ".tsv"):
        raise BadInputError(f"{path} must end in .xlsx, .csv or .tsv")
    with filesystem.writing(path) as file:
        if suffix == ".xlsx":
            import xlsxwriter

            with xlsxwriter.Workbook(file, {"strings_to_formulas": False, "strings_to_urls": False}) as book:
                sheet.write_excel(book, column_formats={"label_id": "@", "correction": "@"}, column_widths=180)
        else:
            # Excel reads UTF-8 only after a byte order mark.
            as_text_cells(sheet).write_csv(file, separator="," if suffix == ".csv" else "\t", include_bom=True)


def read_corrections(path: Path, options: TableOptions = AS_IS) -> list[Correction]:
    sheet = from_text_cells(read_table(path, _COLUMNS, options))
    if not {"correction", "label", "label_id"}.intersection(sheet.columns):
        raise BadInputError(
            f"{path} needs the column correction, label or label_id: say which, as in --column label=HEADER"
        )
    corrections = []
    for row in sheet.iter_rows(named=True):
        if (label := _chosen(row)) is not None:
            if not (row["store"] and row["category"]):
                raise BadInputError(f"{path}, row {row[ROW]}, needs both its store and its category")
            corrections.append(Correction(row["store"], row["category"], label))
    return corrections


def _chosen(row: dict[str, str | None]) -> str | None:
    label, label_id = row.get("label"), row.get("label_id")
    if correction := row.get("correction"):
        words = {"ok": label or label_id, "suggestion": row.get("suggestion"), "auto": ""}
        chosen = words.get(correction.lower())
        return correction if chosen is None else chosen
    if not (exported := row.get("exported")):
        return None if "correction" in row and "exported" not in row else label or label_id
    old_id, _, old_label = exported.partition(" ")
    if label and label != old_label:
        return label
    # A spreadsheet drops an ID's leading zeros, and rounds a long one.
    was_edited = label_id and label_id.isdecimal() and len(label_id) <= 15 and int(label_id) != int(old_id)
    return label_id if was_edited else None
