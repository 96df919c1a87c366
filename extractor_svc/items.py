"""Applies one store's rules to URLs that the kernel has put in its one form. The first rule that matches wins."""

import re
from collections.abc import Iterator
from functools import cached_property

import polars as pl

from aislemap.errors import BadInputError
from aislemap.ports.stores import Rule, Store
from extractor_svc.distinct import once_each

MAX_ITEMS_PER_URL = 1000
_PLAIN_GROUP = re.compile(r"(?<!\\)\((?!\?)")
_FOUND = "?P<found>"
_KEY = r"""[^?]*\?(?:.*?[&"';{,])??"""
_VALUE = r"""(?:=|[\\"' +]*:)[ +\\"'\[]*"""
_NEXT_IN_LIST = r"""[\\"']*[,;|][ +\\"']*"""


class ItemFinder:
    def __init__(self, store: Store) -> None:
        self._store, self._prefix, self._id = store, _prefix(store), f"(?:{store.id})"

    def find(self, urls: pl.Series) -> pl.DataFrame:
        """(row, item_id, kind) with each URL's IDs in order. For a wrapper, `item_id` is its target, still escaped."""
        try:
            return once_each(urls, lambda distinct: pl.concat([_NO_ITEMS, *self._by_rule(distinct)]))
        except pl.exceptions.ComputeError as error:
            raise BadInputError(f"a rule of the store {self._store.name} is not a usable pattern: {error}") from error

    @cached_property
    def _patterns(self) -> list[str]:
        return list(map(_ascii, rule_patterns(self._store)))

    def _by_rule(self, urls: pl.Series) -> Iterator[pl.DataFrame]:
        # One pass with all the rules turns most URLs away. A capture is the faster the smaller its pattern.
        any_rule = "|".join(f"(?:{pattern})" for pattern in self._patterns).replace(_FOUND, "?:")
        rows = urls.str.contains(any_rule).arg_true()
        left = urls.gather(rows)
        for rule, pattern in zip(self._store.rules, self._patterns, strict=True):
            if rows.is_empty():
                return
            matched, values = self._values(rule, pattern, left)
            if not matched.any():
                continue
            if rule.kind != "none":
                yield self._items(rule, rows.filter(matched), values)
            rows, left = rows.filter(~matched), left.filter(~matched)

    def _values(self, rule: Rule, pattern: str, urls: pl.Series) -> tuple[pl.Series, pl.Series]:
        """Which URLs the rule matches, and the text that holds the IDs of each of those."""
        if rule.each or rule.kind == "none":
            return (matched := urls.str.contains(pattern)), urls.filter(matched)
        if rule.kind == "wrapper" or not rule.keys:
            values = urls.str.extract(pattern)
            return values.is_not_null(), values.drop_nulls()
        # A key's match ends with its value, so only the match's end need be captured.
        spans = urls.str.extract(pattern.replace(_FOUND, "?:"), 0)
        if not (matched := spans.is_not_null()).any():
            return matched, spans.clear()
        values = spans.drop_nulls().str.extract(_ascii(rf"""[=:][ +\\"'\[]*{_ids(self._store)}$"""))
        return matched, values if rule.kind == "view" else self._with_later_objects(rule, urls.filter(matched), values)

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


def rule_patterns(store: Store) -> list[str]:
    """For each rule, a pattern that matches from the URL's start, and has its value as the group `found`."""
    return [_pattern(store, rule) for rule in store.rules]


def _pattern(store: Store, rule: Rule) -> str:
    start = f"^(?:{rule.host})[^/]*"
    path = f"(?:{rule.path})" if rule.path.startswith(("/", "(?:/")) else f"/[^?]*?(?:{rule.path})"
    start += path if rule.path else "/"
    key = f"{_KEY}(?:{rule.keys})"
    if rule.kind == "wrapper":
        # A target that is not escaped may hold an & of its own.
        return rf"{start}{key}=(?:url%3D)?({_FOUND}(?:https?:)?//.*|(?:https?(?::|%3A|%253A)|/|%2F)[^&]*)"
    if rule.keys:
        return f"{start}{key}{_VALUE}{_ids(store)}"
    if "{id}" not in rule.path:
        return f"{start}({_FOUND})"
    return start.replace("{id}", f"{_prefix(store)}({_FOUND}(?:{store.id}))") + "\\b" * rule.path.endswith("{id}")


def _prefix(store: Store) -> str:
    return f"(?:{store.id_prefix})?" if store.id_prefix else ""


def _ids(store: Store) -> str:
    """One ID or a list, and what ends it: of the escapes, only that of a byte outside ASCII does."""
    more = f"(?:{_NEXT_IN_LIST}{_prefix(store)}(?:{store.id}))*"
    return rf"{_prefix(store)}({_FOUND}(?:{store.id}){more})(?:[^\w.%-]|%[89a-f]|$)"


def _ascii(pattern: str) -> str:
    """URLs reach the rules as ASCII, and Unicode classes would make the patterns far larger."""
    for unicode, plain in ((r"\d", "[0-9]"), (r"\w", "[0-9a-z_]"), (r"\b", r"(?-u:\b)")):
        pattern = pattern.replace(unicode, plain)
    return "(?i)" + _PLAIN_GROUP.sub("(?:", pattern)


_NO_ITEMS = pl.DataFrame(schema={"row": pl.UInt32, "item_id": pl.String, "kind": pl.String})
