"""Starts a crawl's process, listens to it, and makes sure that it ends."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from typing import Self

import msgspec

from aislemap.errors import AislemapError
from aislemap.ports.crawler import State
from crawler_svc.messages import Brief, Report

_REPORT = msgspec.json.Decoder(Report)


class CrawlProcess:
    def __init__(self, brief: Brief) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - closed on exit
        # In a session of its own it does not get Ctrl-C, and so stops only when told, at a safe point.
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-m", "crawler_svc.child"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            start_new_session=True,
        )
        assert self._child.stdin and self._child.stdout
        self._input, self._output = self._child.stdin, self._child.stdout
        with suppress(BrokenPipeError):
            self._input.write(msgspec.json.encode(brief) + b"\n")
            self._input.flush()

    def reports(self) -> Iterator[Report]:
        for line in self._output:
            if line.endswith(b"\n"):
                yield (report := _REPORT.decode(line))
                if report.state is not State.RUNNING:
                    return
        status = self._child.wait()
        self._errors.seek(0)
        last_words = self._errors.read().decode(errors="replace").strip().rpartition("\n")[2]
        raise AislemapError(f"the crawl's process ended with status {status}: {last_words}".removesuffix(": "))

    def dismiss(self) -> None:
        """Asks it to save, send its last report and end."""
        with suppress(BrokenPipeError):
            self._input.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.dismiss()
        self._output.close()
        try:
            self._child.wait(10)
        except subprocess.TimeoutExpired:
            self._child.kill()
            self._child.wait()
        self._errors.close()
