"""The paths in a feed's category cells, whichever way they part levels and list several categories."""

import ast
import html
import re
from collections.abc import Collection, Iterable

import msgspec
import polars as pl

from aislemap.formats.categories import join_path, split_path

_ENTITY = r"&(?:amp;)*(?:[a-zA-Z][a-zA-Z0-9]{1,30}|#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6});"
_ARROW = re.compile(r"[-=]*>+|[→›»＞]|::")
_COMMA = re.compile(r"(?<!\\),")
_ENUMERATION = re.compile(r"[^>]*(?:&|\s(?:and|or|und|et|y|e|en|i|och|og|ve|и)\s)", re.IGNORECASE)
"""What follows the comma in one name such as `Food, Beverages & Tobacco`."""
_NO_CATEGORY = {"uncategorized", "uncategorised", "unkategorisiert", "non classé", "sin categorizar", "未分类"}
_NO_CATEGORY |= {"-", "n/a", "#n/a", "nan", "null", "none"}
_PROMOTIONS = {"sale", "on sale", "new", "new arrivals", "new in", "featured", "clearance", "deals", "best sellers"}
_MAX_LIST_CHARACTERS = 10_000


def unescaped(texts: pl.Series) -> pl.Series:
    """Without HTML entities, even those that were escaped twice, and with plain spaces."""
    at = texts.str.contains(_ENTITY).arg_true()
    texts = texts.clone().scatter(at, list(map(_unescape, texts.gather(at)))) if len(at) else texts
    return texts.str.replace_all("\xa0", " ", literal=True)


def _unescape(text: str) -> str:
    return re.sub(_ENTITY, lambda entity: html.unescape(re.sub("^&(?:amp;)+(?=.)", "&", entity[0])), text)


def split_at_commas(cell: str) -> list[str]:
    """WooCommerce's way: a comma parts two categories, and `\\,` is a comma in a name."""
    return [path.replace("\\,", ",") for path in _COMMA.split(cell)]


class CategoryCells:
    """One store's cells. What a comma or a slash means in one shows in the others."""

    def __init__(self, cells: Collection[str], levels: str = "", several: str = "") -> None:
        """`levels` and `several` are the separators, if the user has named them."""
        self._levels, self._several = levels, several
        plain = [_unescape(cell) for cell in cells if not cell.startswith("[")]
        self._escapes_commas = any("\\," in cell for cell in plain)
        has_arrows = any(_ARROW.search(cell) or "|" in cell for cell in plain)
        self._uses_slashes = not has_arrows and 2 * sum("/" in cell for cell in plain) > len(plain)
        self._whole = {self._path(cell).lower() for cell in plain}
        self._roots = {path.partition(" > ")[0] for path in self._whole if path} | _PROMOTIONS | _NO_CATEGORY
        self.doubtful: list[str] = []  # the cells with a comma that was kept for want of a sign either way

    def paths(self, cell: str) -> list[str]:
        """The best first: the deepest that is no promotion. None if the cell says that there is no category."""
        paths = self._listed(cell)
        if paths is None:
            paths = list(map(self._path, self._parts(_unescape(cell))))
        paths = [path for path in dict.fromkeys(paths) if path and path.lower() not in _NO_CATEGORY]
        return sorted(paths, key=lambda path: (split_path(path)[0].lower() in _PROMOTIONS, -len(split_path(path))))

    def _path(self, text: str) -> str:
        if self._levels:
            return _joined(text.split(self._levels))
        if _ARROW.search(text):
            return _joined(_ARROW.split(text))
        return _joined(text.split("/" if self._uses_slashes or text.count(" / ") > 1 else "|"))

    def _parts(self, cell: str) -> list[str]:
        if self._several == "," or (self._escapes_commas and not self._several):
            return split_at_commas(cell)
        if self._several or self._levels:
            return cell.split(self._several) if self._several else [cell]
        marked = re.split("[|;]", cell)
        if sum(bool(_ARROW.search(part)) for part in marked) > 1:
            return marked
        first, *others = cell.split(",")
        parts = [first]
        for at, other in enumerate(others):
            rest = ",".join(others[at:])
            if self._starts_a_path(other, parts[-1], bool(_ENUMERATION.match(rest))):
                parts.append(other)
            else:
                parts[-1] += "," + other
                self.doubtful += [] if _ENUMERATION.match(rest) else [cell]
        return parts

    def _starts_a_path(self, after: str, before: str, may_enumerate: bool) -> bool:
        after, before = self._path(after).lower(), self._path(before).lower()
        if not after or after.partition(" > ")[0] not in self._roots:
            return not may_enumerate and before in self._whole
        return not may_enumerate or before in self._whole or " > " in after

    def _listed(self, cell: str) -> list[str] | None:
        """A list holds one path's levels, or several paths: each whole, or as a list of levels."""
        listed = _as_list(cell)
        if listed is None:
            return None
        if any(isinstance(entry, list) or _ARROW.search(_name(entry)) for entry in listed):
            entries = [entry if isinstance(entry, list) else [entry] for entry in listed]
            return [_joined(_ARROW.split(join_path(map(_name, levels)))) for levels in entries]
        return [_joined(map(_name, listed))]


def _as_list(cell: str) -> list[object] | None:
    if not (cell.startswith("[") and cell.endswith("]") and len(cell) < _MAX_LIST_CHARACTERS):
        return None
    try:
        listed = ast.literal_eval(cell) if cell.lstrip("[{").startswith("'") else msgspec.json.decode(cell)  # by pandas
    except (ValueError, SyntaxError, TypeError, RecursionError, msgspec.DecodeError):
        return None
    return listed if isinstance(listed, list) else None


def _name(entry: object) -> str:
    return _unescape(str((entry.get("name") if isinstance(entry, dict) else entry) or ""))


def _joined(levels: Iterable[str]) -> str:
    return join_path(split_path(join_path(levels)))
