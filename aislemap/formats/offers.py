"""Prices and stock, as feeds spell them."""

import polars as pl

IN_STOCK, OUT_OF_STOCK = "in_stock", "out_of_stock"
STOCK_COLUMNS = ("availability", "in_stock", "in_stock?", "available", "stock_status", "stock")
"""The attributes that may say whether an item can be bought, the most telling first."""

_SOLD_OUT = (
    r"out.?of.?stock|sold.?out|discontinued|unavailable|not.?(?:available|in.?stock)|缺货|无货|售罄|下架"
    r"|^(?:0(?:[.,]0*)?|-\d+|false|no|n)$"
)


def is_in_stock(availability: pl.Expr) -> pl.Expr:
    """What can be ordered ahead is in stock, and so is an item that does not say."""
    return ~availability.str.normalize("NFKC").str.contains(f"(?i){_SOLD_OUT}").fill_null(False)


def amount(price: pl.Expr) -> pl.Expr:
    """The number in `15.00 USD`, `$1,299` or `1.299,50 €`. A mark before exactly three digits groups thousands."""
    price = price.str.normalize("NFKC")
    number = price.str.extract(r"^[^#\d]*(\d[\d.,'\s]*)").str.replace_all(r"['\s]|[.,\s]+$", "")
    is_whole = number.str.contains(r"^[1-9]\d{0,2}(?:(?:,\d{2,3})*,\d{3}|(?:\.\d{3})+)$")
    decimal = number.str.replace(r"[.,](\d+)$", "_$1").str.replace_all("[.,]", "").str.replace("_", ".", literal=True)
    plain = pl.when(is_whole).then(number.str.replace_all("[.,]", "")).otherwise(decimal)
    return (
        pl.when(price.str.contains(r"^[\d.]+[eE][-+]?\d+$")).then(price).otherwise(plain).cast(pl.Float64, strict=False)
    )
