"""What subscribers have said about their data, kept by pseudonym. It outlasts any consent list."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Literal

import polars as pl

from aislemap import storage
from aislemap.parquet import scan_parquet, write_parquet
from aislemap.settings import Settings

State = Literal["granted", "withdrawn", "erased"]
_SCHEMA = pl.Schema({"subscriber": pl.String(), "state": pl.String(), "since": pl.Datetime("us", "UTC")})
_FORMAT = 1


class ConsentLedger:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._path = settings.home / "consent" / "ledger.parquet"

    def entries(self) -> pl.DataFrame:
        return scan_parquet(self._path, _FORMAT).collect() if self._path.exists() else _SCHEMA.to_frame()

    def suppressed(self) -> pl.Series:
        """The pseudonyms that nothing may be stored about, or shown of."""
        return self.entries().filter(pl.col("state") != "granted")["subscriber"]

    def record(self, pseudonyms: Iterable[str], state: State) -> None:
        said = pl.DataFrame({"subscriber": pl.Series(list(pseudonyms), dtype=pl.String)}).with_columns(
            state=pl.lit(state), since=pl.lit(datetime.now(UTC))
        )
        with storage.locked(self._settings.folder("locks") / "consent"):
            entries = pl.concat([self.entries(), said]).unique("subscriber", keep="last", maintain_order=True)
            write_parquet(self._path, entries, _FORMAT)
