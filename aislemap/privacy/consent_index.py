"""A consent list as sorted 64-bit keyed hashes, built once and kept in the file store for workers and later runs.

At ten million IDs, another subscriber passes once in two trillion.
"""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl
import stringzilla
from numpy.typing import NDArray

from aislemap.errors import BadInputError, StateError
from aislemap.hashes import hash_positions, hashes_of_lines, lasting_hashes
from aislemap.ports.privacy import ConsentSource
from aislemap.privacy.consent_lists import dated, id_lines, is_table, read_answers, refuse_opt_outs
from aislemap.privacy.instants import microseconds
from aislemap.privacy.pseudonyms import Pseudonyms
from aislemap.settings import Settings
from aislemap.storage import filesystem
from aislemap.storage.database import Schema, open_database

Column = NDArray[Any]
SCHEMA = Schema("consent lists", ["CREATE TABLE consent_lists (listing TEXT PRIMARY KEY, used BIGINT NOT NULL)"])
EARLIEST, LATEST = 0, 1 << 62
ROSTER = "roster"
"""The listing of those whom the first release labelled, which kept no lists. It holds hashes of pseudonyms."""
_FORMAT = 1
_CHUNK_BYTES = 1 << 18


class ListIndex(NamedTuple):
    yes: Column  # sorted, with a row for each period of a subscriber's consent
    since: Column  # both empty if the list has no times
    until: Column
    no: Column  # sorted

    def answers(self, hashes: Column, times: Column, since: int) -> tuple[Column, Column]:
        """Whether a yes covers each, and whether they say no. `since` stands for rows with no time of their own."""
        return self._covers(hashes, times, since), hash_positions(self.no, hashes) >= 0

    def _covers(self, hashes: Column, times: Column, since: int) -> Column:
        at = hash_positions(self.yes, hashes)
        if not len(self.since):
            return np.asarray((at >= 0) & (times >= since))
        covered, rows = np.zeros(len(hashes), bool), np.flatnonzero(at >= 0)
        at = at.take(rows)
        while len(rows):
            starts, ends, asked = self.since.take(at), self.until.take(at), times.take(rows)
            covered[rows] = is_within = (np.where(starts == EARLIEST, since, starts) <= asked) & (asked < ends)
            outside = np.flatnonzero(~is_within & (at + 1 < len(self.yes)))
            with_more = outside[self.yes[at[outside] + 1] == hashes[rows[outside]]]
            rows, at = rows[with_more], at[with_more] + 1
        return covered


NOBODY = ListIndex(*[np.zeros(0, np.uint64)] * len(ListIndex._fields))


def index_of(rows: pl.DataFrame) -> ListIndex:
    """For a `subscriber` column of hashes, with or without `since` and `until`."""
    hashes = rows["subscriber"].to_numpy()
    if rows.width == 1:
        return NOBODY._replace(yes=np.sort(hashes))
    rows, order = dated(rows, None), hashes.argsort()
    since, until = rows["since"].fill_null(EARLIEST).to_numpy(), rows["until"].fill_null(LATEST).to_numpy()
    return ListIndex(hashes[order], since[order], until[order], NOBODY.no)


class Indexed(NamedTuple):
    listed: ListIndex
    refusing: pl.Series | None = None  # the IDs that say no, where a table was just read


class ListHasher:
    def __init__(self, pseudonyms: Pseudonyms) -> None:
        key = pseudonyms.derive("consent list")
        self._seed = int(key.fingerprint, 16)
        self._secret = bytes.fromhex(key.of_many([b"hash"])[0])

    def hashes(self, ids: pl.Series) -> Column:
        return lasting_hashes(ids, self._secret)

    def listing(self, source: ConsentSource) -> str:
        """The same for the same content, read in the same way."""
        reading = [source.columns, source.ignored, source.yes, source.encoding]
        digest = stringzilla.hash(msgspec.json.encode(reading, order="sorted"), self._seed)
        try:
            with filesystem.location(source.path).open("rb") as file:
                while chunk := file.read(_CHUNK_BYTES):
                    digest = stringzilla.hash(chunk, digest)
        except OSError as error:
            cause = error.strerror or "no such file"
            raise BadInputError(f"cannot read the consent list {source.path}: {cause}") from error
        return f"{digest:016x}"

    def indexed(self, source: ConsentSource) -> Indexed:
        refuse_opt_outs(source)
        if not is_table(source):
            return Indexed(NOBODY._replace(yes=self._sorted_lines(source)))
        batches, refusals = [], []
        for yes, no, _ in read_answers(source):
            batches.append(yes.with_columns(subscriber=self.hashes(yes["subscriber"])))
            refusals.append(no)
        refusing = pl.concat(refusals)
        listed = index_of(pl.concat(batches, how="diagonal"))
        return Indexed(listed._replace(no=np.sort(self.hashes(refusing))), refusing)

    def _sorted_lines(self, source: ConsentSource) -> Column:
        words = bytearray()  # it grows in place, where joining arrays would take twice the memory
        for lines in id_lines(source):
            words += hashes_of_lines(lines, self._secret).data
        hashes = np.frombuffer(words, np.uint64)
        hashes.sort()
        return hashes


class StoredLists:
    def __init__(self, settings: Settings) -> None:
        self._database = open_database(settings, SCHEMA)
        self._folder = filesystem.data_root(settings) / "consent" / "lists"

    def get(self, listing: str) -> ListIndex | None:
        try:
            return _mapped(self._path(listing))
        except (FileNotFoundError, ValueError):
            return None

    def earlier(self, listing: str) -> ListIndex:
        """The list under which some records were first read. Past retention, it lets nobody through."""
        if not self._database.value("SELECT 1 FROM consent_lists WHERE listing = ?", listing):
            return NOBODY
        if index := self.get(listing):
            return index
        raise StateError(
            f"the consent list of an earlier run is lost from {self._folder}:"
            " `aislemap events revert` that run to label its logs again"
        )

    def put(self, listing: str, index: ListIndex) -> None:
        with filesystem.writing(self._path(listing)) as file:
            for column in (np.array([len(column) for column in index]), *index):
                file.write(column.data)

    def note_use(self, listing: str) -> None:
        self._database.execute(
            "INSERT INTO consent_lists VALUES (?, ?) ON CONFLICT (listing) DO UPDATE SET used = excluded.used",
            *(listing, microseconds(datetime.now(UTC))),
        )

    def purge(self, before: datetime) -> None:
        """Call it while no run is going."""
        self._database.execute("DELETE FROM consent_lists WHERE used < ?", microseconds(before))
        kept = {listing for (listing,) in self._database.rows("SELECT listing FROM consent_lists")}
        for path in list(self._folder.glob("*")):
            if path.name.partition("-")[0] not in kept:
                path.unlink()

    def _path(self, listing: str) -> Path:
        return self._folder / f"{listing}-{_FORMAT}.index"


def _mapped(path: Path) -> ListIndex:
    """The file is 64-bit words: the length of each column, and then the columns."""
    words = np.memmap(path, np.int64, "r") if filesystem.is_local(path) else np.frombuffer(path.read_bytes(), np.int64)
    lengths, columns = np.split(np.asarray(words), [len(ListIndex._fields)])
    if len(lengths) < len(ListIndex._fields) or lengths.sum() != len(columns):
        raise ValueError("cut short")
    yes, since, until, no = np.split(columns, lengths.cumsum()[:-1])
    return ListIndex(yes.view(np.uint64), since, until, no.view(np.uint64))
