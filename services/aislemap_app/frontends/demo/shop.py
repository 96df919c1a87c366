"""A shop on loopback that serves the sample's new items in JD's markup, for the crawler to find."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aislemap.formats.categories import split_path
from aislemap_app.frontends.demo.sample import Item


@contextmanager
def local_shop(items: Iterable[Item]) -> Iterator[str]:
    """Gives its URL."""
    pages = {f"/{item.item_id}.html": _page(item).encode() for item in items}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            page = pages.get(self.path, b"")
            self.send_response(200 if page else 404)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.send_header("Content-Length", str(len(page)))
            self.end_headers()
            self.wfile.write(page)

        def log_message(self, format: str, *args: object) -> None:
            """Keeps the tour quiet."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def _page(item: Item) -> str:
    links = [f'<a href="/list.html?cat={at}">{escape(level)}</a>' for at, level in enumerate(split_path(item.category))]
    crumbs = "".join(f'<div class="item">{crumb}</div>' for crumb in [*links, escape(item.title)])
    heading = f'<div class="sku-name">{escape(item.title)}</div>'
    return f'<div id="crumb-wrap"><div class="crumb">{crumbs}</div></div>{heading}'
