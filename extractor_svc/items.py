"""Applies one store's rules to URLs that the kernel has put in its one form. The first rule that matches wins."""

import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from aislemap.errors import BadInputError
from aislemap.ports.stores import Rule, Store

MAX_ITEMS_PER_URL = 1000
_PLAIN_GROUP = re.compile(r"(?<!\\)\((?!\?)")
_FOUND = "?P<found>"
_KEY = r"""[^?]*\?(?:.*?[&"';{,])??"""
_VALUE = r"""(?:=|[\\"' +]*:)[ +\\"'\[]*"""
_NEXT_IN_LIST = r"""[\\"']*[,;|][ +\\"']*"""


class ItemFinder:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._prefix = f"(?:{store.id_prefix})?" if store.id_prefix else ""
        self._id = f"(?:{store.id})"
        more = f"(?:{_NEXT_IN_LIST}{self._prefix}{self._id})*"
        self._ids = rf"{self._prefix}({_FOUND}{self._id}{more})(?:[^\w.%-]|%[89a-f]|$)"
        self._last_value = _ascii(rf"""[=:][ +\\"'\[]*{self._ids}$""")
        self._patterns = [_ascii(self._pattern(rule)) for rule in store.rules]
        self._any = "|".join(f"(?:{pattern})" for pattern in self._patterns).replace(_FOUND, "?:")

    def find(self, urls: pl.Series) -> pl.DataFrame:
        """(row, item_id, kind) with each URL's IDs in order. For a wrapper, `item_id` is its target, still escaped."""
        try:
            return pl.concat([_NO_ITEMS, *self._by_rule(urls)])
        except pl.exceptions.ComputeError as error:
            raise BadInputError(f"a rule of the store {self._store.name} is not a usable pattern: {error}") from error

    def check(self) -> None:
        """Raises if a pattern cannot be compiled."""
        self.find(pl.Series([""]))

    def _by_rule(self, urls: pl.Series) -> Iterator[pl.DataFrame]:
        # Testing is several times as fast as capturing, and a capture is the faster the smaller its pattern.
        rows = np.flatnonzero(urls.str.contains(self._any).to_numpy()).astype(np.uint32)
        left = urls.gather(rows)
        for rule, pattern in zip(self._store.rules, self._patterns, strict=True):
            if not len(rows):
                return
            if not (matched := left.str.contains(pattern)).any():
                continue
            chosen, named = matched.to_numpy(), left.filter(matched)
            if rule.kind != "none":
                yield self._items(rule, pl.Series(rows[chosen]), self._values(rule, pattern, named))
            rows, left = rows[~chosen], left.filter(~matched)

    def _values(self, rule: Rule, pattern: str, urls: pl.Series) -> pl.Series:
        if rule.each:
            return urls
        if rule.kind == "wrapper" or not rule.keys:
            return urls.str.extract(pattern)
        # The match ends with the value, so only its end is captured.
        values = urls.str.extract_all(pattern).explode().str.extract(self._last_value)
        return values if rule.kind == "view" else self._with_later_objects(rule, urls, values)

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

    def _pattern(self, rule: Rule) -> str:
        start = f"^(?:{rule.host})[^/]*"
        path = f"(?:{rule.path})" if rule.path.startswith(("/", "(?:/")) else f"/[^?]*?(?:{rule.path})"
        start += path if rule.path else "/"
        key = f"{_KEY}(?:{rule.keys})"
        if rule.kind == "wrapper":
            # A target that is not escaped may hold an & of its own.
            return rf"{start}{key}=(?:url%3D)?({_FOUND}(?:https?:)?//.*|(?:https?(?::|%3A|%253A)|/|%2F)[^&]*)"
        if rule.keys:
            return f"{start}{key}{_VALUE}{self._ids}"
        if "{id}" not in rule.path:
            return f"{start}({_FOUND})"
        return start.replace("{id}", f"{self._prefix}({_FOUND}{self._id})") + "\\b" * rule.path.endswith("{id}")


def _ascii(pattern: str) -> str:
    """URLs reach the rules as ASCII, and Unicode classes would make the patterns far larger."""
    for unicode, plain in ((r"\d", "[0-9]"), (r"\w", "[0-9a-z_]"), (r"\b", r"(?-u:\b)")):
        pattern = pattern.replace(unicode, plain)
    return "(?i)" + _PLAIN_GROUP.sub("(?:", pattern)


_NO_ITEMS = pl.DataFrame(schema={"row": pl.UInt32, "item_id": pl.String, "kind": pl.String})
