"""Finds a layout's columns among a header's names, or among the keys of nested records."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from extractor_svc.kernel import memory as m
from extractor_svc.layouts import Layout
from extractor_svc.reading.plans import Columns, Format, Key

KeyPath = tuple[str, ...]


class Found(NamedTuple):
    columns: Columns
    missing: list[str]  # the names that must be there and are not
    request_line: bool


def layout_format(layout: Layout, syntax: int, found: Found, **options: Any) -> Format:
    """A format with all that follows from the layout alone."""
    is_zeek = layout.syntax == "zeek"
    options.setdefault("escapes", int(is_zeek or "backslash" in layout.escapes))
    options.setdefault("spelling", m.DECODED if is_zeek else m.AS_SENT)
    return Format(
        syntax, found.columns, request_line=found.request_line, other_lines=layout.other_lines,
        default_host=layout.default_host, **options,
    )  # fmt: skip


def in_header(layout: Layout, header: Sequence[str]) -> Found:
    names = [name.strip().casefold() for name in header]

    def position(name: int | str) -> int | None:
        if isinstance(name, int):
            return name - 1
        return names.index(name.casefold()) if name.casefold() in names else None

    return _found(layout, position)


def among_keys(layout: Layout, paths: Sequence[KeyPath]) -> Found:
    """JSON records leave out what they lack, so a key that the first ones do not show is still looked for."""

    def key(name: int | str) -> Key | None:
        if not (path := matching_path(str(name), paths)):
            return None
        has_nested_twin = len(path) == 1 and any(other[-1] == name for other in paths if other != path)
        return Key(path, exact=True) if has_nested_twin or path[-1] != name else Key(path[-1:])

    return _found(layout, key, lambda name: Key(tuple(filter(None, name.split("."))), exact="." in name))


def in_schema(layout: Layout, paths: Sequence[KeyPath]) -> Found:
    folded = [tuple(map(str.casefold, path)) for path in paths]
    outermost = list(dict.fromkeys(path[:1] for path in paths))

    def key(name: int | str) -> Key | None:
        if isinstance(name, int):
            return Key(outermost[name - 1], exact=True) if name <= len(outermost) else None
        path = matching_path(name.casefold(), folded)
        if not path:
            return None
        spelled = paths[folded.index(path)]
        return Key(spelled[-1:]) if len(path) > 1 and path[-1] == name.casefold() else Key(spelled, exact=True)

    return _found(layout, key)


def matching_path(name: str, paths: Sequence[KeyPath]) -> KeyPath:
    """The shallowest path that the name spells, whole or by its last keys."""
    matching = (path for path in paths if any(".".join(path[at:]) == name for at in range(len(path))))
    return min(matching, key=len, default=())


def key_paths(value: Any, path: KeyPath = ()) -> Iterator[KeyPath]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from key_paths(inner, (*path, key))
    elif isinstance(value, list) and value:
        yield from key_paths(value[0], path)
    elif path:
        yield path


def _found(
    layout: Layout, find: Callable[[int | str], int | Key | None], unseen: Callable[[str], Key] | None = None
) -> Found:
    missing = []

    def parts(name: str, assume: bool = True) -> Iterator[int | Key]:
        for written in layout.columns.parts(name):
            choices = written.split("|") if isinstance(written, str) else []
            found = [part for choice in (written, *choices) if choice and (part := find(choice)) is not None]
            if not found and "" not in choices:
                missing.append(str(written).replace("|", " or "))
            yield from found[:1] or ([unseen(choices[0])] if unseen and assume and choices[0] else [])

    columns = {name: tuple(parts(name)) for name in m.COLUMN_NAMES}
    if request := tuple(parts("request", assume=not columns["url"])):
        columns |= {"url": request, "method": request}
    return Found(tuple(columns.values()), missing, bool(request))
