"""The operator's list of subscribers who opted in."""

import hashlib
import re
import threading
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import numpy as np
import polars as pl

from aislemap.errors import BadInputError
from aislemap.formats import tables
from aislemap.formats.compression import open_text
from aislemap.storage import filesystem

ALL = "all"
_ID_COLUMNS = ("subscriber", "subscriber_id", "imsi", "msisdn", "user_id", "user", "id", "ip")
_ANSWER_COLUMN = r"consent|opt(ed)?_?in|status|agree|allow|grant|approv|accept|permission|同意|授权"
_DETAIL_COLUMN = r"(^|_)(date|time|timestamp|at|on|since|version|source|channel|id)$|时间|日期"
_REFUSAL_COLUMN = r"opt\w*out|withdr|revo[kc]|refus|expir|until|valid_to|(^|_)(no|not|dis\w+)_|撤|拒|不"
_YES = ["1", "true", "yes", "y", "granted", "opt_in", "opted_in", "opt-in", "是"]
_NO = ["0", "false", "no", "n", "withdrawn", "revoked", "denied", "opt_out", "opted_out", "opt-out", "否", ""]
_TRIMMED = ' "\t,;\ufeff\xa0'
_CHUNK_BYTES = 1 << 20  # larger chunks leave the cache, and take twice as long
_LOCK = threading.Lock()


class ConsentList:
    """Holds a 64-bit hash of each ID: at ten million IDs, another subscriber passes once in two trillion."""

    def __init__(self, path: Path) -> None:
        yes, no = [np.zeros(0, np.uint64)], [np.zeros(0, np.uint64)]
        for agreeing, refusing in answers(path):
            yes.append(agreeing.cast(pl.Binary).hash().to_numpy())
            no.append(refusing.cast(pl.Binary).hash().to_numpy())
        self._hashes, refused = np.concatenate(yes), np.concatenate(no)
        if len(refused):
            self._hashes = self._hashes[~np.isin(self._hashes, refused)]
        self._hashes.sort()

    def __len__(self) -> int:
        return len(self._hashes)

    def holds(self, subscribers: pl.Series) -> np.ndarray:
        hashes = subscribers.hash().to_numpy()
        if not len(self._hashes):
            return np.zeros(len(hashes), bool)
        order = hashes.argsort()
        at = np.empty_like(order)
        at[order] = self._hashes.searchsorted(hashes[order])
        return np.asarray(self._hashes.take(at, mode="clip") == hashes)


def consent_digest(source: str) -> str:
    if source == ALL:
        return ALL
    try:
        with filesystem.location(source).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise BadInputError(f"cannot read the consent list {source}: {error.strerror or 'no such file'}") from error


def load_consent(source: str, digest: str) -> ConsentList | None:
    """None stands for the operator's statement that everyone in the input consented."""
    with _LOCK:
        return None if source == ALL else _load(source, digest)


@lru_cache(maxsize=1)
def _load(source: str, digest: str) -> ConsentList:
    return ConsentList(filesystem.location(source))


def answers(path: Path) -> Iterator[tuple[pl.Series, pl.Series]]:
    """Batches of the IDs that say yes and the IDs that say no, from an ID a line or from a table."""
    for subscribers, agrees in _table_answers(path) if _is_table(path) else _line_answers(path):
        if subscribers.head(1000).str.contains(r"^\d(\.\d+)?[Ee]\+\d+$").any():
            raise BadInputError(f"{path}: a spreadsheet has rounded the IDs, as in 4.6E+14; save them as text")
        named = subscribers != ""
        yield subscribers.filter(named & agrees), subscribers.filter(named & ~agrees)


def _is_table(path: Path) -> bool:
    if path.suffix.lower() in (".parquet", ".xlsx"):
        return True
    with open_text(path) as text:
        lines = [line for line in text.read(4096).splitlines() if not line.startswith("#")]
    rows = [[tables.column_name(cell) for cell in re.findall(r'[^\t,;|"]+', line) if cell.strip()] for line in lines]
    has_header = any(len(row) > 1 and set(row) & set(_ID_COLUMNS) for row in rows)
    return has_header or sum(len(row) > 1 for row in rows) * 2 > sum(map(bool, rows))


def _line_answers(path: Path) -> Iterator[tuple[pl.Series, pl.Series]]:
    with open_text(path) as text:
        while chunk := text.read(_CHUNK_BYTES) + text.readline():
            if "\0" in chunk:
                raise BadInputError(f"the consent list {path} is UTF-16 or binary: save it as UTF-8")
            lines = pl.Series([chunk.replace("\r", "\n")]).str.split("\n").explode()
            yield (
                lines.str.strip_chars(_TRIMMED) if any(map(chunk.__contains__, _TRIMMED)) else lines,
                pl.Series([True]),
            )


def _table_answers(path: Path) -> Iterator[tuple[pl.Series, pl.Series]]:
    for batch in tables.read_batches(path):
        column = next((name for name in _ID_COLUMNS if name in batch.columns), None)
        if column is None:
            raise BadInputError(f"the consent list {path} needs an ID a line, or a header with a `subscriber` column")
        agrees = pl.Series([True])
        for name in set(batch.columns) - {column, tables.ROW}:
            said = batch[name].fill_null("").str.to_lowercase()
            is_answer, asks = said.is_in(_YES + _NO), re.search(_ANSWER_COLUMN, name)
            if re.search(_REFUSAL_COLUMN, name):
                unclear = (said != "").any()
            elif asks and not re.search(_DETAIL_COLUMN, name):
                unclear = not is_answer.all()
                agrees &= said.is_in(_YES)
            else:
                unclear = said.is_in(set(_NO) - {"", "0", "n"}).any() or (is_answer.all() and (said != "").any())
            if unclear:
                raise BadInputError(
                    f"{path}: the column {name} may withhold consent; leave it out, or give `consent` as yes or no"
                )
        yield batch[column], agrees
