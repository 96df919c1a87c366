"""fsspec's WebHDFS client, mended where it would hang or give a wrong result."""

from functools import partial
from typing import Any

from fsspec.implementations.webhdfs import WebHDFS

TIMEOUT_SECONDS = 120


class StrictWebHdfs(WebHDFS):  # type: ignore[misc]
    def mv(self, path1: str, path2: str, **kwargs: Any) -> None:
        # A plain RENAME onto an existing file does nothing, and says so only in a reply that fsspec ignores.
        self._call("RENAME", method="put", path=path1, destination=path2, renameoptions="OVERWRITE")

    def _connect(self) -> None:
        super()._connect()
        self.session.request = partial(self.session.request, timeout=TIMEOUT_SECONDS)
        # fsspec reads from data nodes with `get`, and would take an error page for the file's content.
        self.session.get = self._get_or_raise

    def _get_or_raise(self, url: str) -> Any:
        reply = self.session.request("GET", url)
        reply.raise_for_status()
        return reply
