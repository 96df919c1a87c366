"""Sitemaps: XML, an RSS or Atom feed, or a URL a line; any of them gzipped or not."""

import re
import zlib
from io import BytesIO
from typing import Any, NamedTuple

from lxml import etree

from aislemap.errors import BadInputError

MAX_SITEMAP_BYTES = 64 << 20  # the protocol allows 50 MB


class Sitemap(NamedTuple):
    sitemaps: list[str]
    pages: list[str]


def read_sitemap(body: bytes) -> Sitemap:
    if body.startswith(b"\x1f\x8b"):
        unzipper = zlib.decompressobj(wbits=31)
        try:
            body = unzipper.decompress(body, MAX_SITEMAP_BYTES)
        except zlib.error as error:
            raise BadInputError("its gzip data is damaged") from error
        if not unzipper.eof:
            raise BadInputError(f"it is cut short, or unpacks to more than {MAX_SITEMAP_BYTES >> 20} MiB")
    body = body.removeprefix(b"\xef\xbb\xbf").lstrip()
    if body.startswith(b"http"):
        return Sitemap([], body.decode(errors="replace").split())
    if not re.search(rb"<(\w+:)?(urlset|sitemapindex|rss|RDF|feed)\b", body[:4096]):
        raise BadInputError("it is not a sitemap")
    # Shops leave the & of a query bare, and a recovering parser would drop what follows it.
    body = re.sub(rb"(?s)(<!\[CDATA\[.*?(?:\]\]>|\Z))|&(?!#?\w+;)", lambda found: found[1] or b"&amp;", body)
    sitemap = Sitemap([], [])
    tags = ("{*}url", "{*}sitemap", "{*}item", "{*}entry")
    for _, entry in etree.iterparse(BytesIO(body), tag=tags, recover=True, resolve_entities=False):
        if url := _address(entry).strip():
            (sitemap.sitemaps if entry.tag.endswith("sitemap") else sitemap.pages).append(url)
        entry.clear()
    return sitemap


def _address(entry: Any) -> str:
    """A sitemap's `loc`, RSS's `link` or else its permanent `guid`, or Atom's link to the entry itself."""
    links = (link for link in entry.iterfind("{*}link") if link.get("rel", "alternate") == "alternate")
    guids = (guid for guid in entry.iterfind("guid") if guid.get("isPermaLink") != "false")
    named = [entry.findtext("{*}loc"), *(link.get("href") or link.text for link in links)]
    named += [guid.text for guid in guids if "://" in (guid.text or "")]
    return next((text for text in named if text and text.strip()), "")
