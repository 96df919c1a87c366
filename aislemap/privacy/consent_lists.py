"""Reads the operator's lists of subscribers: an ID a line, or a table in which every column has a known meaning."""

import re
from collections.abc import Iterator
from datetime import datetime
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
_SAMPLE_ROWS, _SAMPLE_BYTES = 100, 4096
_NO_ID = r"^(#|```|sep=.?$)"  # a comment, a Markdown fence, or a hint to Excel
_QUOTED = r'^[\s\ufeff]*"[^"]*"[\s,;]*$'
_OPT_OUTS = re.compile(
    r"(\w+_)?(opt(ed)?_?outs?|unsubscribed?r?s?|withdrawn|withdrawals|revoked|refused|declined|suppress(ed|ions?)"
    r"|(block|black)(ed|_?list)|do_not|no_consent|abgemeldet|widerspruch)(_\w+)?|\w*(退订|拒绝|黑名单|不同意)\w*"
)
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
    """For a list of who agrees. Its first line would pass for one more ID, even where it says the opposite."""
    if not is_table(source):
        first = next(id_lines(source), b"").partition(b"\n")[0].decode()
        if _OPT_OUTS.fullmatch(column_name(first)):
            raise BadInputError(
                f"the first line of {source.path} says that these did not consent:"
                " give it to `aislemap privacy withdraw --file`, or head it `subscriber` if they did"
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
    has_header = any(len(row) > 1 and set(row) & set(ROLES["subscriber"]) for row in rows)
    return has_header or sum(len(row) > 1 for row in rows) * 2 > sum(map(bool, rows))


def id_lines(source: ConsentSource) -> Iterator[bytes]:
    """Of a list that is no table: blocks of canonical IDs in UTF-8, each ID with its line feed."""
    path = filesystem.location(source.path)
    with open_text(path, source.encoding) as text:
        blocks = (_canonical_lines(path, block, not at) for at, block in enumerate(_blocks(cast(TextIO, text))))
        for number, lines in enumerate(filter(None, blocks)):
            if b"\0" in lines:
                raise BadInputError(f"{path} is not {source.encoding} text: save it as UTF-8, or name its encoding")
            if not number:
                first = lines[: lines.index(b"\n", min(_SAMPLE_BYTES, len(lines) - 1))].decode().split("\n")
                _refuse_formatted(path, pl.Series(first))
                lines = lines.partition(b"\n")[2] if column_name(first[0]) in ROLES["subscriber"] else lines
            if lines:
                yield lines


def _blocks(text: TextIO) -> Iterator[bytes]:
    """Whole lines in UTF-8. Decoding a file that is in it already would take ten times as long as reading it."""
    if text.encoding == "utf-8-sig":
        return iter(lambda: text.buffer.read(_BLOCK_BYTES) + text.buffer.readline(), b"")
    return iter(lambda: (text.read(_BLOCK_BYTES) + text.readline()).encode(), b"")


def _canonical_lines(path: Path, block: bytes, may_have_title: bool) -> bytes:
    if b"\r" in block:
        block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if are_plain(block) and not block.startswith(b"\n") and not stringzilla.contains(block, b"\n\n"):
        return block if block.endswith(b"\n") else block + b"\n"
    lines = pl.Series([block.decode()]).str.split("\n").explode()
    ids = lines.str.strip_chars(_TRIMMED)
    is_id = (ids != "") & ~ids.str.contains(_NO_ID)
    if (is_id & ids.str.contains("[\t,;]") & ~lines.str.contains(_QUOTED)).slice(int(may_have_title)).any():
        raise BadInputError(f"{path} needs an ID a line, but a line has several cells: quote an ID that has a comma")
    ids = canonical_ids(ids.filter(is_id))
    return bytes(ids.str.join("\n").cast(pl.Binary)[0]) + b"\n" if len(ids) else b""


def _refuse_formatted(path: Path, ids: pl.Series) -> None:
    if ids.str.contains(_FORMATTED_NUMBER).any():
        raise BadInputError(f"{path}: a spreadsheet has formatted the IDs as numbers, as in 4.6E+14; save them as text")


def _table_answers(path: Path, source: ConsentSource) -> Iterator[Answers]:
    if unknown := sorted(set(source.columns) - set(ROLES)):
        raise BadInputError(f"a column of a consent table means one of {', '.join(ROLES)}, not {', '.join(unknown)}")
    for batch in tables.read_batches(path, (), TableOptions(source.encoding)):
        columns = _meanings(path, [name for name in batch.columns if name != tables.ROW], source)
        batch = batch.drop_nulls(columns["subscriber"])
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
    if unknown := [name for name in free if name not in columns.values()]:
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
