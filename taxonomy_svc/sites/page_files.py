"""Reads users' files of pages: a table with `id` and `html` or `url`, a list of URLs, or one saved page."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from aislemap.errors import BadInputError
from aislemap.formats import compression
from aislemap.formats.table_options import TableOptions
from aislemap.formats.tables import ROW, read_batches
from aislemap.ports.sites import Page
from taxonomy_svc.sites.lists import entries

_URL_COLUMNS = ("url", "domain", "site", "host")
_MAX_PAGE_BYTES = 16 << 20


def read_pages(path: Path, labelled: bool, table: TableOptions) -> Iterator[Page]:
    if path.suffix.lower() in (".html", ".htm") and not labelled:
        yield _saved_page(path)
        return
    for batch in read_batches(path, ["label"] if labelled else [], table):
        url = next((name for name in _URL_COLUMNS if name in batch.columns), "")
        if not (has_html := "html" in batch.columns) and not url:
            found = ", ".join(name[:40] for name in batch.columns if name != ROW)
            raise BadInputError(f"{path} needs a column html or url, and has {found}; for a bare list, use --urls")
        wanted = (ROW, "id", "html", url, "label", "fold", "frames")
        columns = (batch[name].to_list() if name in batch.columns else [None] * batch.height for name in wanted)
        for row, name, html, address, label, fold, frames in zip(*columns, strict=True):
            if labelled and not label:
                raise BadInputError(f"{path}, line {row}, has no label")
            try:
                embedded = msgspec.json.decode(frames, type=dict[str, str]) if frames else {}
            except msgspec.DecodeError as error:
                raise BadInputError(f"{path}, line {row}: frames must map URLs to text: {error}") from error
            # A file of saved pages causes no requests, even where a page is empty.
            html = html or ("" if has_html or not address else None)
            yield Page(name or address or str(row), html, address or "", label or "", fold or "", embedded)


def read_urls(path: Path, encoding: str) -> Iterator[Page]:
    return (Page(url, url=url) for url in entries(path, encoding)["entry"])


def _saved_page(path: Path) -> Page:
    from w3lib.encoding import html_to_unicode

    with compression.opened(path) as file:
        return Page(path.stem, html_to_unicode(None, file.read(_MAX_PAGE_BYTES))[1])
