"""Google Merchant feeds in RSS or Atom, read an item at a time."""

import codecs
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from aislemap.errors import BadInputError, LimitError
from aislemap.formats import compression
from aislemap.formats.table_options import AS_IS
from aislemap.formats.tables import Record

MAX_ITEM_BYTES = 8 << 20
_CHUNK_BYTES = 1 << 16
_GOOGLE = ("{http://base.google.com/ns/1.0}", "{https://base.google.com/ns/1.0}")
_ROOTS = ("{*}rss", "{*}feed", "{*}RDF")
_TYPE, _PAGE = "product_type", "alternate"
_RENAMED = {"summary": "description"}


def is_xml(path: Path) -> bool:
    with compression.opened(path) as file:
        return file.read(1024).translate(None, codecs.BOM_UTF8 + codecs.BOM_UTF16 + b"\0").lstrip().startswith(b"<")


def items(path: Path, encoding: str) -> Iterator[Record]:
    from lxml import etree

    try:
        parser = etree.XMLPullParser(
            ("end",),
            tag=("{*}item", "{*}entry", *_ROOTS),
            encoding=None if encoding == AS_IS.encoding else encoding,  # None: as the file declares
            resolve_entities=False,
            remove_comments=True,
            remove_pis=True,
        )
        yield from _parsed(path, parser)
    except LookupError as error:
        raise BadInputError(f"{encoding!r} is not an encoding") from error
    except etree.XMLSyntaxError as error:
        raise BadInputError(f"{path} cannot be read as XML: {error.msg}") from error


def _parsed(path: Path, parser: Any) -> Iterator[Record]:
    has_begun, size = False, 0
    with compression.opened(path) as file:
        chunk = file.read(_CHUNK_BYTES).lstrip()  # plug-ins often print a blank line before the declaration
        while chunk:
            parser.feed(chunk)
            if (size := size + len(chunk)) > MAX_ITEM_BYTES:
                raise LimitError(f"{path} has over {MAX_ITEM_BYTES >> 20} MiB without the end of an item or entry")
            for _, element in parser.read_events():
                if not has_begun:
                    _refuse_entities(path, element)
                    has_begun = True
                if element.getparent() is not None:
                    yield Record(element.sourceline, _fields(element), size)
                    latest, size = element, 0
            if not size:
                del latest.getparent()[: latest.getparent().index(latest)]
            chunk = file.read(_CHUNK_BYTES)
    parser.close()
    if not has_begun:
        raise BadInputError(f"{path} is XML, but not an RSS or Atom feed: it has no item or entry")


def _refuse_entities(path: Path, element: Any) -> None:
    declared = element.getroottree().docinfo.internalDTD
    if declared is not None and declared.entities():
        raise BadInputError(f"{path} declares XML entities, which a feed may not")


def _fields(item: Any) -> dict[str, Any]:
    """Of an element that is repeated the first counts, but every product type does."""
    texts = {child.tag: child.text or _inner_text(child) for child in reversed(item)}
    fields = {name: texts[tag] for tag, name in _names(tuple(texts))}
    if len(texts) < len(item):
        links = (child.get("href") for child in item.iterchildren("{*}link") if child.get("rel", _PAGE) == _PAGE)
        fields["link"] = next(filter(None, links), fields.get("link"))
        if len(types := [[child.text] for child in item.iterchildren(f"{{*}}{_TYPE}") if child.text]) > 1:
            fields[_TYPE] = types
    return fields


def _inner_text(element: Any) -> str | None:
    """Google's elements nest fields, such as the price of shipping; Atom's nest markup, or hold a link."""
    if len(element):
        return None if element.tag.startswith(_GOOGLE) else "".join(element.itertext())
    link: str | None = element.get("href")
    return link if element.get("rel", _PAGE) == _PAGE else None


@lru_cache(maxsize=1024)
def _names(tags: tuple[object, ...]) -> list[tuple[object, str]]:
    """The tags that count, with their columns. Google's outrank the format's own."""
    chosen = {}
    for tag in sorted(tags, key=lambda tag: str(tag).startswith(_GOOGLE)):
        if isinstance(tag, str):  # not an entity
            name = tag.rpartition("}")[2]
            chosen[_RENAMED.get(name, name)] = tag
    if _TYPE in chosen:
        chosen.pop("category", None)
    return [(tag, name) for name, tag in chosen.items()]
