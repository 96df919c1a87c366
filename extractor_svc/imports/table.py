"""A plain table of events, such as a shop's order lines."""

import re
from pathlib import Path

import polars as pl

from aislemap.errors import BadInputError
from aislemap.formats.headers import column_name
from aislemap.formats.tables import ROW, Columns
from aislemap.formats.times import read_times
from aislemap.ports.event_import import EventImport
from aislemap.privacy.consent_lists import agreement
from extractor_svc.imports.actions import UNKNOWN, as_actions, cells

COLUMNS = Columns(
    required=("subscriber", "time"),
    aliases={
        "subscriber": ["subscriber_id", "user_id", "user", "customer_id", "customer", "visitor_id", "visitorid"],
        "time": ["start", "timestamp", "event_time", "created_at", "order_date", "invoice_date", "date"],
        "item_id": ["item", "itemid", "sku", "product_id", "product", "stock_code", "lineitem_sku"],
        "url": ["page_url", "link"],
        "kind": ["event", "event_type", "event_name", "action", "type"],
        "order_id": ["order", "order_number", "transaction_id", "transactionid", "invoice_no", "invoice"],
        "store": ["shop"],
        "title": ["item_name", "product_name", "lineitem_name", "description"],
        "category": [],
        "quantity": ["qty", "lineitem_quantity"],
        "consent": ["consented", "opt_in", "opted_in"],
    },
)
_WORDS = {
    "view": "view viewed viewitem productview productviewed detail click pv pageview",
    "list": "list listview viewitemlist impression",
    "cart": "cart addtocart addcart addedtocart productadded basket addtobasket",
    "purchase": "purchase purchased order ordered ordercompleted buy bought sale transaction",
    None: "call site removefromcart refund return cancel search checkout begincheckout wishlist addtowishlist fav",
}
_KINDS = {word: kind for kind, words in _WORDS.items() for word in words.split()}
_ABOUT_CONSENT = re.compile(
    r"consent|opt(ed)?_?(in|out)|gdpr|unsubscri|withdr|permission|accepts_|do_not|_storage|同意"
)
_BUYING = ["cart", "addtocart", "purchase", "buy"]
_IDS = ("subscriber", "item_id", "order_id")
_ROUNDED = r"^\d(\.\d+)?[Ee]\+\d+$"


def actions(rows: pl.DataFrame, origin: str, asked: EventImport) -> pl.DataFrame:
    _check(rows, origin, asked)
    is_order = cells(rows, "order_id").is_not_null()
    unstated = (
        pl.lit(asked.kind) if asked.kind else pl.when(is_order).then(pl.lit("purchase")).otherwise(pl.lit("view"))
    )
    words = _words(cells(rows, "kind"))
    stated = words.replace_strict(_KINDS, default=UNKNOWN, return_dtype=pl.String)
    kinds = pl.when(words.is_null()).then(unstated).otherwise(stated)
    is_return = cells(rows, "quantity").str.contains(r"^-|^0+(\.0*)?$") & (kinds == "purchase")
    declined = pl.lit(False)
    if "consent" in rows.columns:
        declined = ~pl.lit(agreement(Path(origin), rows, "consent", asked.options.consent.yes)).fill_null(False)
    return as_actions(
        rows.select(
            # A data frame saves a column of whole numbers that has gaps as floats.
            *(cells(rows, name).str.replace(r"^(\d+)\.0$", "$1").alias(name) for name in _IDS),
            *(cells(rows, name).alias(name) for name in ("store", "url", "title", "category")),
            line=ROW,
            start=read_times(rows["time"], origin, asked.timezone or "UTC"),
            kind=pl.when(is_return).then(None).otherwise(kinds),
            declined=declined,
        )
    )


def _check(rows: pl.DataFrame, origin: str, asked: EventImport) -> None:
    if not {"item_id", "url"} & set(rows.columns):
        raise BadInputError(f"{origin} has no column item_id or url: say which it is, as in --column item_id=HEADER")
    ignored = map(column_name, asked.options.consent.ignored)
    for name in sorted(set(rows.columns) - {ROW, *COLUMNS.aliases, *ignored}):
        if _ABOUT_CONSENT.search(name):
            raise BadInputError(
                f"{origin}: the column {name} may withhold consent. Say --column consent={name} if yes in it means"
                f" yes, or --consent-ignore {name}"
            )
        if not asked.kind and "kind" not in rows.columns and _words(rows[name].unique()).is_in(_BUYING).any():
            raise BadInputError(f"{origin} has no column kind: say --column kind={name}, or give --kind")
    for name in _IDS:
        if len(rounded := rows[ROW].filter(cells(rows, name).str.contains(_ROUNDED))):
            raise BadInputError(f"{origin}, line {rounded[0]}: a spreadsheet has rounded the {name}; save IDs as text")


def _words(texts: pl.Series) -> pl.Series:
    return texts.str.to_lowercase().str.replace_all("[ _-]", "")
