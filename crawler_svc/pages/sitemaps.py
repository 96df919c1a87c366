"""Sitemaps: XML or a URL a line, either of them gzipped or not."""

import re
import zlib
from io import BytesIO
from typing import NamedTuple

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
    if not re.search(rb"<(\w+:)?(urlset|sitemapindex)", body[:4096]):
        raise BadInputError("it is not a sitemap")
    # Shops leave the & of a query bare, and a recovering parser would drop what follows it.
    body = re.sub(rb"(<!\[CDATA\[[^\]]*\]\]>)|&(?!#?\w+;)", lambda found: found[1] or b"&amp;", body)
    sitemap = Sitemap([], [])
    entries = etree.iterparse(BytesIO(body), tag=("{*}url", "{*}sitemap"), recover=True, resolve_entities=False)
    for _, entry in entries:
        if url := (entry.findtext("{*}loc") or "").strip():
            (sitemap.pages if entry.tag.endswith("url") else sitemap.sitemaps).append(url)
        entry.clear()
    return sitemap
