"""Reads the operator's lists of subscribers: an ID a line, or a table in which every column has a known meaning."""

import logging
import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple, TextIO, cast

import polars as pl
import stringzilla

from aislemap.errors import BadInputError
from aislemap.formats import tables
from aislemap.formats.compression import open_text
from aislemap.formats.headers import column_name
from aislemap.formats.table_options import TableOptions
from aislemap.formats.times import read_times
from aislemap.ports.privacy import ConsentSource
from aislemap.privacy.identifiers import are_plain, canonical_ids
from aislemap.privacy.instants import microseconds
from aislemap.privacy.list_headings import describes, heading_of, is_code, is_prose, says_opted_out
from aislemap.storage import filesystem

ROLES = {
    "subscriber": ("subscriber", "subscriber_id", "imsi", "msisdn", "user_id", "user", "id", "ip"),
    "consent": (
        "consent",
        "consented",
        "consent_status",
        "opt_in",
        "opted_in",
        "optin",
        "同意",
        "是否同意",
        "是否授权",
    ),
    "since": ("since", "consent_date", "consented_at", "granted_at", "opt_in_date", "opted_in_at", "valid_from"),
    "until": ("until", "valid_until", "valid_to", "expires", "expires_at"),
}
"""What a column can mean, and the names that say so."""

_YES = ("1", "true", "t", "yes", "y", "granted", "opt_in", "opted_in", "是", "同意")
_NO = ("0", "false", "f", "no", "n", "withdrawn", "revoked", "denied", "opt_out", "opted_out", "否", "不同意")
_TRIMMED = ' "\t,;\ufeff\xa0'
_FORMATTED_NUMBER = r"^(\d(\.\d+)?[Ee]\+\d+|\d+\.0+|\d{1,3}(([,\xa0\u202f]\d{3}){2,}|(\.\d{3}){4,})|[\uff10-\uff19]+)$"
_SAMPLE_ROWS, _SAMPLE_LINES, _SAMPLE_BYTES = 100, 1000, 4096
_NO_ID = re.compile(r"^(#|```|sep=.?$|[-=\u2013\u2014]*$)")  # a comment, a Markdown fence, a hint to Excel, or a rule
_QUOTED = r'^[\s\ufeff]*"[^"]*"[\s,;]*$'
_CELL = r'[^\t,;|"]+'
_BLOCK_BYTES = 1 << 19  # the arrays made from a larger one leave the cache


class Answers(NamedTuple):
    """Canonical IDs."""

    yes: pl.DataFrame  # subscriber; from a table also since and until, in microseconds, null where it has none
    no: pl.Series
    silent: pl.Series  # whose answer is empty


def read_answers(source: ConsentSource) -> Iterator[Answers]:
    if is_table(source):
        return _table_answers(filesystem.location(source.path), source)
    columns = (pl.Series([lines[:-1].decode()]).str.split("\n").explode() for lines in id_lines(source))
    return (Answers(ids.to_frame("subscriber"), ids.clear(), ids.clear()) for ids in columns)


def refuse_opt_outs(source: ConsentSource) -> None:
    """For a list of who agrees. Its heading may say the opposite, and even pass for one more ID."""
    path = filesystem.location(source.path)
    if is_table(source):
        *titles, header = tables.top_rows(path, _telling_names(source), source.encoding)
        has_answers = "consent" in source.columns or set(map(column_name, header)) & set(ROLES["consent"])
        lines = [] if has_answers else [cell.strip() for row in titles if not _is_comment(row) for cell in row]
    else:
        with open_text(path, source.encoding) as text:
            lines = list(_first_lines(next(_blocks(cast(TextIO, text)), b"")).values())
        heading = heading_of(lines, ROLES["subscriber"])
        lines = lines[: max([*heading.lines, *heading.doubtful], default=0) + 2]
    if any(map(says_opted_out, lines)):
        raise BadInputError(
            f"the top of {source.path} says that these did not consent:"
            " give it to `aislemap privacy withdraw --file`, or head it only `subscriber` if they did"
        )


def dated(yes: pl.DataFrame, since: datetime | None) -> pl.DataFrame:
    """With both `since` and `until`. The stated time stands for rows that have none of their own."""
    absent = {name: pl.lit(None, pl.Int64) for name in ("since", "until") if name not in yes.columns}
    rows = yes.with_columns(**absent)
    return rows.with_columns(pl.col("since").fill_null(microseconds(since))) if since else rows


def is_table(source: ConsentSource) -> bool:
    path = filesystem.location(source.path)
    if source.columns or source.ignored or path.suffix.lower() in (".parquet", ".xlsx", ".xlsm", ".xls", ".ods"):
        return True
    with open_text(path, source.encoding) as text:
        lines = [line for line in text.read(_SAMPLE_BYTES).splitlines()[:_SAMPLE_ROWS] if not line.startswith("#")]
    rows = [[column_name(cell) for cell in re.findall(_CELL, line) if cell.strip()] for line in lines]
    headers = [at for at, row in enumerate(rows) if set(row) & set(ROLES["subscriber"])]
    has_header = any(len(rows[at]) > 1 for at in headers)
    rows = rows[headers[0] if headers else 0 :]  # a title may have a comma
    return has_header or sum(len(row) > 1 for row in rows) * 2 > sum(map(bool, rows))


def id_lines(source: ConsentSource) -> Iterator[bytes]:
    """Of a list that is no table: blocks of canonical IDs in UTF-8, each ID with its line feed."""
    path = filesystem.location(source.path)
    with open_text(path, source.encoding) as text:
        for number, block in enumerate(_blocks(cast(TextIO, text))):
            if b"\0" in block:
                raise BadInputError(f"{path} is not {source.encoding} text: save it as UTF-8, or name its encoding")
            if lines := _canonical_lines(path, block if number else _without_heading(path, block)):
                yield lines


def _blocks(text: TextIO) -> Iterator[bytes]:
    """Whole lines in UTF-8. Decoding a file that is in it already would take ten times as long as reading it."""
    if text.encoding == "utf-8-sig":
        blocks = iter(lambda: text.buffer.read(_BLOCK_BYTES) + text.buffer.readline(), b"")
    else:
        blocks = iter(lambda: (text.read(_BLOCK_BYTES) + text.readline()).encode(), b"")
    return (block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block for block in blocks)


def _first_lines(block: bytes) -> dict[int, str]:
    """Those that say something, by their position."""
    lines = (line.decode().strip(_TRIMMED) for line in block.split(b"\n", _SAMPLE_LINES)[:_SAMPLE_LINES])
    return dict(islice(((at, line) for at, line in enumerate(lines) if not _NO_ID.match(line)), _SAMPLE_ROWS))


def _without_heading(path: Path, block: bytes) -> bytes:
    first = _first_lines(block)
    _refuse_formatted(path, pl.Series(first.values(), dtype=pl.String))
    positions, heading = list(first), heading_of(list(first.values()), ROLES["subscriber"])
    dropped, doubtful = ([positions[at] for at in part] for part in heading)
    if guessed := [at for at in dropped if column_name(first[at]) not in ROLES["subscriber"]]:
        _warn(path, guessed, "read as a heading, not as an ID")
    if doubtful:
        _warn(path, doubtful, "read as an ID, though it may be a heading. If it is one, start it with #")
    lines = block.split(b"\n", max([*dropped, *doubtful], default=0) + 1)
    for at in {*doubtful, 0} & first.keys():  # a title may have a comma
        if re.search("[\t,;]", first[at]):
            lines[at] = b'"%s"' % first[at].replace('"', "").encode()
    return b"\n".join(line for at, line in enumerate(lines) if at not in dropped)


def _warn(path: Path, positions: list[int], how: str) -> None:
    logging.getLogger("aislemap").warning("%s, line %s: %s.", path, ", ".join(str(at + 1) for at in positions), how)


def _canonical_lines(path: Path, block: bytes) -> bytes:
    if are_plain(block) and not block.startswith(b"\n") and not stringzilla.contains(block, b"\n\n"):
        return block if block.endswith(b"\n") or not block else block + b"\n"
    lines = pl.Series([block.decode()]).str.split("\n").explode()
    ids = lines.str.strip_chars(_TRIMMED)
    is_id = ~ids.str.contains(_NO_ID.pattern)
    if (is_id & ids.str.contains("[\t,;]") & ~lines.str.contains(_QUOTED)).any():
        raise BadInputError(f"{path} needs an ID a line, but a line has several cells: quote an ID that has a comma")
    ids = canonical_ids(ids.filter(is_id))
    if stringzilla.contains(block, b"E+"):  # a spreadsheet rounds only the long IDs, which may come late
        _refuse_formatted(path, ids)
    return bytes(ids.str.join("\n").cast(pl.Binary)[0]) + b"\n" if len(ids) else b""


def _refuse_formatted(path: Path, ids: pl.Series) -> None:
    if ids.str.contains(_FORMATTED_NUMBER).any():
        raise BadInputError(f"{path}: a spreadsheet has formatted the IDs as numbers, as in 4.6E+14; save them as text")


def _table_answers(path: Path, source: ConsentSource) -> Iterator[Answers]:
    if unknown := sorted(set(source.columns) - set(ROLES)):
        raise BadInputError(f"a column of a consent table means one of {', '.join(ROLES)}, not {', '.join(unknown)}")
    telling = _telling_names(source)
    batches = tables.read_batches(path, tables.Columns(telling=telling), TableOptions(source.encoding))
    for number, batch in enumerate(batches):
        columns = _meanings(path, [name for name in batch.columns if name != tables.ROW], source)
        batch = batch.drop_nulls(columns["subscriber"])
        if not number:
            top = tables.top_rows(path, telling, source.encoding)
            _refuse_records_above(path, top, columns.get("consent"), source.yes)
            batch = _without_description(path, batch, columns, source.yes)
        rows = canonical_ids(batch[columns["subscriber"]]).to_frame("subscriber")
        for role in ("since", "until"):
            if role in columns:
                times = read_times(batch[columns[role]], f"{path}, column {columns[role]}")
                rows = rows.with_columns(times.dt.epoch("us").alias(role))
        agrees = pl.repeat(True, rows.height, eager=True)
        if "consent" in columns:
            agrees = agreement(path, batch, columns["consent"], source.yes)
        ids = rows["subscriber"]
        answers = Answers(rows.filter(agrees), ids.filter(~agrees), ids.filter(agrees.is_null()))
        _refuse_formatted(path, pl.concat([ids.head(_SAMPLE_ROWS), answers.no]))
        yield answers


def _telling_names(source: ConsentSource) -> list[str]:
    """Those that mark a header, which an answer such as `opted_in` does not."""
    known = [name for names in ROLES.values() for name in names if name not in _YES]
    return [*known, *map(column_name, [*source.columns.values(), *source.ignored])]


def _is_comment(row: Sequence[str]) -> bool:
    return bool(row and row[0] and _NO_ID.match(row[0]))


def _is_answer(cell: str, own_yes: list[str]) -> bool:
    return bool(cell) if own_yes else _words(pl.Series([cell]))[0] in (*_YES, *_NO)


def _refuse_records_above(path: Path, top: Sequence[Sequence[str]], consent: str | None, own_yes: list[str]) -> None:
    """Sorting a file moves its header down, and the rows above it would be lost."""
    *above, header = top
    for number, row in enumerate(above, 1):
        named = zip_longest(header, row[: len(header)], fillvalue="")
        cells = {column_name(name): cell.strip() for name, cell in named if name.strip()}
        if consent:
            is_record = _is_answer(cells.get(consent, ""), own_yes)
        else:
            filled = set(filter(None, cells.values()))
            is_record = len(filled) == len(cells) and not (len(cells) == 1 and is_prose(*filled))
        if is_record and not _is_comment(row):
            raise BadInputError(
                f"{path}, line {number}, is above the header but could be a subscriber's: move it down, or delete it"
            )


def _without_description(path: Path, batch: pl.DataFrame, columns: dict[str, str], own_yes: list[str]) -> pl.DataFrame:
    """A first row that says what the columns hold. One that gives an answer or a time is a subscriber's."""
    first, *others = batch[columns["subscriber"]].head(_SAMPLE_ROWS).to_list() or [""]
    if not others or not (_NO_ID.fullmatch(first) or (describes(first) and all(map(is_code, others)))):
        return batch
    cells = {role: cell for role, name in columns.items() if role != "subscriber" and (cell := batch[name][0])}
    if _is_answer(cells.pop("consent", ""), own_yes) or any(cell[0].isdigit() for cell in cells.values()):
        return batch
    _warn(path, [batch[tables.ROW][0] - 1], "read as a heading, not as an ID")
    return batch.slice(1)


def _meanings(path: Path, names: list[str], source: ConsentSource) -> dict[str, str]:
    """The column for each role."""
    columns = {role: column_name(name) for role, name in source.columns.items()}
    if absent := [name for name in columns.values() if name not in names]:
        raise BadInputError(f"{path} has no column {', '.join(absent)}; it has {', '.join(names)}")
    free = [name for name in names if name not in (*columns.values(), *map(column_name, source.ignored))]
    for role in ROLES.keys() - columns.keys():
        fitting = [name for name in free if name in ROLES[role]]
        if len(fitting) > 1:
            raise BadInputError(
                f"{path}: the columns {' and '.join(fitting)} could each be the {role};"
                f" pick one with --consent-column {role}=NAME, and pass over the rest with --consent-ignore NAME"
            )
        if fitting:
            columns[role] = fitting[0]
    if "subscriber" not in columns:
        raise BadInputError(
            f"{path} needs an ID a line, or a header with a `subscriber` column;"
            " name another with --consent-column subscriber=NAME"
        )
    unknown = [name for name in free if name not in columns.values()]
    if nameless := [name for name in unknown if re.fullmatch(r"column_\d+", name)]:
        raise BadInputError(
            f"{path}: {nameless[0].replace('_', ' ')} has no name, yet is not empty, and may withhold consent:"
            f" name it in the header, or pass over it with --consent-ignore {nameless[0]}"
        )
    if unknown:
        raise BadInputError(
            f"{path}: the column {', '.join(unknown)} may withhold consent, so say what it means with --consent-column"
            f" ROLE=NAME (a role is one of {', '.join(ROLES)}), or pass over it with --consent-ignore NAME"
        )
    return columns


def agreement(path: Path, batch: pl.DataFrame, column: str, own_yes: list[str]) -> pl.Series:
    """Null where a row gives no answer."""
    said = _words(batch[column])
    if own_yes:
        return said.is_in(_words(pl.Series(own_yes)).implode())
    if len(unclear := batch[tables.ROW].filter(~said.is_in([*_YES, *_NO]))):
        raise BadInputError(
            f"{path}, line {unclear[0]}: the column {column} holds neither yes nor no;"
            " name each word that means yes with --consent-yes WORD, and all others mean no"
        )
    return said.is_in(_YES)


def _words(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars().str.to_lowercase().str.replace_all(r"[\s-]+", "_")
