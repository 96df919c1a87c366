"""What subscribers have said about their data, kept by pseudonym. It outlasts any consent list."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from typing import Literal, cast

import polars as pl

from aislemap.settings import Settings
from aislemap.storage import filesystem
from aislemap.storage.parquet import scan_parquet, write_parquet

State = Literal["granted", "withdrawn", "erased"]
_SCHEMA = pl.Schema({"subscriber": pl.String(), "state": pl.String(), "since": pl.Datetime("us", "UTC")})
_FORMAT = 1
# The states that each may replace: a grant never lifts a withdrawal by itself, and nothing lifts an erasure.
_REPLACES: dict[State, tuple[State, ...]] = {
    "granted": (),
    "withdrawn": ("granted",),
    "erased": ("granted", "withdrawn"),
}


class ConsentLedger:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._path = settings.home / "consent" / "ledger.parquet"
        self._cached: tuple[object, pl.DataFrame] = (None, _SCHEMA.to_frame())

    def version(self) -> object:
        """Changes whenever the ledger does."""
        try:
            status = self._path.stat()
        except FileNotFoundError:
            return None
        return status.st_ino, status.st_mtime_ns, status.st_size

    def entries(self) -> pl.DataFrame:
        """Sorted by pseudonym."""
        cached, version = self._cached, self.version()
        if cached[0] != version:
            cached = self._cached = version, scan_parquet(self._path, _FORMAT).collect().rechunk()
        return cached[1]

    def suppressed(self) -> pl.Series:
        """The pseudonyms that nothing may be stored about, or shown of."""
        return self.entries().filter(pl.col("state") != "granted")["subscriber"]

    def state(self, pseudonym: str) -> State | None:
        entries = self.entries()
        at = entries["subscriber"].search_sorted(pseudonym) if entries.height else 0
        found = at < entries.height and entries["subscriber"][at] == pseudonym
        return cast(State, entries["state"][at]) if found else None

    def suppresses(self, pseudonym: str) -> bool:
        return self.state(pseudonym) not in (None, "granted")

    def settled_time(self) -> datetime:
        """Now, at a moment when every entry with an earlier time can be read."""
        with filesystem.locked(self._settings.folder("locks") / "consent"):
            return datetime.now(UTC)

    def without_suppressed(self, pseudonyms: pl.Series) -> pl.Series:
        return pseudonyms.filter(~pseudonyms.is_in(self.suppressed().implode()))

    def record(self, pseudonyms: Sequence[str] | pl.Series, state: State, also_replaces: Collection[State] = ()) -> int:
        """Counts the subscribers whose state changed."""
        said = pl.DataFrame({"subscriber": pl.Series(pseudonyms, dtype=pl.String).unique()})
        with filesystem.locked(self._settings.folder("locks") / "consent"):
            # A writer that was killed leaves a copy of the ledger behind.
            for unfinished in self._path.parent.glob(".*.tmp"):
                unfinished.unlink()
            entries = self.entries()
            standing = entries.filter(~pl.col("state").is_in([*_REPLACES[state], *also_replaces]))
            changed = said.join(standing, on="subscriber", how="anti").with_columns(
                state=pl.lit(state), since=pl.lit(datetime.now(UTC))
            )
            if changed.height:
                others = entries.join(changed, on="subscriber", how="anti")
                write_parquet(self._path, pl.concat([others, changed]).sort("subscriber"), _FORMAT)
        return changed.height
