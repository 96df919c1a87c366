"""Applies one store's rules to URLs that the kernel has put in its one form. The first rule that matches wins."""

import re

import polars as pl

from aislemap.errors import BadInputError
from extractor_svc.rules import Rule, Store

MAX_ITEMS_PER_URL = 1000
_PLAIN_GROUP = re.compile(r"(?<!\\)\((?!\?)")
_KEY = r"""[^?]*\?(?:.*?[&"';{,])??"""
_VALUE = r"""(?:=|[\\"' +]*:)[ +\\"'\[]*"""
_NEXT_IN_LIST = r"""[\\"']*[,;|][ +\\"']*"""


class ItemFinder:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._prefix = f"(?:{store.id_prefix})?" if store.id_prefix else ""
        self._id = f"(?:{store.id})"
        self._pattern = _ascii("^(?:" + "|".join(map(self._alternative, enumerate(store.rules))) + ")")

    def find(self, urls: pl.Series) -> pl.DataFrame:
        """(row, item_id, kind) with each URL's IDs in order. For a wrapper, `item_id` is its target, still escaped."""
        try:
            groups = urls.str.extract_groups(self._pattern).struct.unnest()
        except pl.exceptions.PolarsError as error:
            raise BadInputError(f"a rule of the store {self._store.name} is not a usable pattern: {error}") from error
        found = [_NO_ITEMS]
        for number, rule in enumerate(self._store.rules):
            values = groups[f"rule{number}"]
            if rule.kind == "none" or values.null_count() == len(values):
                continue
            rows = values.is_not_null().arg_true()
            values = urls.gather(rows) if rule.each else values.drop_nulls()
            if rule.keys and rule.kind in ("call", "list", "cart"):
                values = self._with_later_objects(rule, urls.gather(rows), values)
            found.append(self._items(rule, rows, values))
        return pl.concat(found)

    def _with_later_objects(self, rule: Rule, urls: pl.Series, values: pl.Series) -> pl.Series:
        """In a JSON array of objects, each object has the key."""
        if not len(arrays := urls.str.contains("},{", literal=True).arg_true()):
            return values
        one = _ascii(rf"""["'](?:{rule.keys}){_VALUE}{self._prefix}(?P<id>{self._id})\b""")
        item_ids = urls.gather(arrays).str.extract_all(one).list.eval(pl.element().str.extract(one)).list.join(",")
        return values.scatter(arrays, values.gather(arrays) + "," + item_ids)

    def _items(self, rule: Rule, rows: pl.Series, values: pl.Series) -> pl.DataFrame:
        kinds = pl.Series([rule.kind]).new_from_index(0, len(rows))
        if rule.kind == "wrapper":
            return pl.DataFrame({"row": rows, "item_id": values, "kind": kinds})
        if not rule.each and not (rule.keys and values.str.contains("[,;|]").any()):
            item_ids = values.str.to_uppercase() if self._store.upper_case else values
            return pl.DataFrame({"row": rows, "item_id": item_ids, "kind": kinds})
        one = _ascii((rule.each or "{id}").replace("{id}", f"{self._prefix}(?P<id>{self._id})"))
        item_id = pl.col("item_id")
        items = (
            pl.DataFrame({"row": rows, "item_id": values.str.extract_all(one).list.head(MAX_ITEMS_PER_URL)})
            .explode("item_id")
            .drop_nulls()
            .with_columns(item_id.str.extract(one))
        )
        several = pl.lit("cart" if rule.kind == "cart" else "list")
        return (
            items.with_columns(self._store.normal_ids(items["item_id"]))
            .unique(maintain_order=True)
            .with_columns(kind=pl.when(pl.col("row").is_duplicated()).then(several).otherwise(pl.lit(rule.kind)))
        )

    def _alternative(self, numbered: tuple[int, Rule]) -> str:
        number, rule = numbered
        start, group = f"(?:{rule.host})[^/]*", f"?P<rule{number}>"
        path = f"(?:{rule.path})" if rule.path.startswith(("/", "(?:/")) else f"/[^?]*?(?:{rule.path})"
        start += path if rule.path else "/"
        key = f"{_KEY}(?:{rule.keys})"
        if rule.kind == "wrapper":
            # A target that is not escaped may hold an & of its own.
            return rf"{start}{key}=(?:url%3D)?({group}(?:https?:)?//.*|(?:https?(?::|%3A|%253A)|/|%2F)[^&]*)"
        if rule.keys:
            more = f"(?:{_NEXT_IN_LIST}{self._prefix}{self._id})*"
            return rf"{start}{key}{_VALUE}{self._prefix}({group}{self._id}{more})(?:[^\w.%-]|$)"
        if "{id}" not in rule.path:
            return f"{start}({group})"
        return start.replace("{id}", f"{self._prefix}({group}{self._id})") + "\\b" * rule.path.endswith("{id}")


def _ascii(pattern: str) -> str:
    """URLs reach the rules as ASCII, and Unicode classes would make the patterns far larger."""
    for unicode, plain in ((r"\d", "[0-9]"), (r"\w", "[0-9a-z_]"), (r"\b", r"(?-u:\b)")):
        pattern = pattern.replace(unicode, plain)
    return "(?i)" + _PLAIN_GROUP.sub("(?:", pattern)


_NO_ITEMS = pl.DataFrame(schema={"row": pl.UInt32, "item_id": pl.String, "kind": pl.String})
