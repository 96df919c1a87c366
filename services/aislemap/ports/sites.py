"""What others may ask of site categorisation."""

from typing import Protocol

import polars as pl


class SiteLabels(Protocol):
    def site_labels(self) -> pl.DataFrame:
        """Every categorised domain: `domain` (lower case; it covers its subdomains) and the labeler's LABEL_SCHEMA."""
