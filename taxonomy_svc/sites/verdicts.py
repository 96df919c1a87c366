"""Whether each category of sites is sensitive. Verdicts are kept, so that `label --sites` need not load the judge."""

import msgspec
import polars as pl

from aislemap.privacy.sensitive import current_sensitivity
from aislemap.privacy.withholding import VERDICT, verdicts
from aislemap.settings import Settings
from aislemap.storage.documents import Documents

_NAME = "format 1"


class _Kept(msgspec.Struct):
    fingerprint: str
    topics: dict[str, str]  # by category and label


def with_verdicts(settings: Settings, categories: pl.DataFrame) -> pl.DataFrame:
    """Adds VERDICT to rows of `category` and `label`."""
    documents, sensitivity = Documents(settings, "site-verdicts"), current_sensitivity(settings)
    kept = msgspec.json.decode(document.body, type=_Kept) if (document := documents.get(_NAME)) else None
    topics = kept.topics if kept and kept.fingerprint == sensitivity.fingerprint else {}
    keys = categories.select(pl.concat_str("category", "label", separator="\n", ignore_nulls=True)).to_series()
    if not all(key in topics for key in keys):
        topics.update(zip(keys, verdicts(categories, sensitivity), strict=True))
        documents.put(_NAME, msgspec.json.encode(_Kept(sensitivity.fingerprint, topics)))
    return categories.with_columns(pl.Series(VERDICT, [topics[key] for key in keys], pl.String))
