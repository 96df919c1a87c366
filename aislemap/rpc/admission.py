"""Shares a server's capacity: few calls work at once, and a stream that waits for its caller is not at work."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any

import grpc

from aislemap.rpc import telemetry
from aislemap.rpc.config import ServerSettings
from aislemap.rpc.status import OverloadedError

_RESUME_SECONDS = 5


class Admission:
    def __init__(self, limits: ServerSettings) -> None:
        self._limits = limits
        # A queue of tokens is a semaphore in C, at a tenth of the cost of threading's.
        self._turns = SimpleQueue[None]()
        for _ in range(limits.threads):
            self._turns.put(None)
        self._counting = threading.Lock()
        self._singles = 0
        self._streams: set[Stream] = set()
        self._idle: dict[Stream, None] = {}  # the longest idle first
        telemetry.CALLS_OPEN.set_function(lambda: self._singles + len(self._streams))

    def single(self, work: Callable[[Any, Any], Any], request: Any, context: grpc.ServicerContext) -> Any:
        with self._counting:
            if self._singles >= self._limits.threads + self._limits.queue:
                raise _refusal()
            self._singles += 1
        self._turns.get()
        try:
            return work(request, context)
        finally:
            self._turns.put(None)
            with self._counting:
                self._singles -= 1

    @contextmanager
    def stream(self, context: grpc.ServicerContext) -> Iterator["Stream"]:
        """At the limit of streams, the one that has been idle longest is cancelled to make room."""
        stream = Stream(context, self._turns, self._idle)
        with self._counting:
            if len(self._streams) >= self._limits.streams:
                if not (oldest := next((idle for idle in list(self._idle) if idle in self._streams), None)):
                    raise _refusal()
                self._streams.remove(oldest)
                oldest.context.cancel()
            self._streams.add(stream)
        try:
            stream.take_turn(None)
            yield stream
        finally:
            stream.end_turn()
            with self._counting, suppress(KeyError):
                self._streams.remove(stream)


class Stream:
    def __init__(self, context: grpc.ServicerContext, turns: SimpleQueue[None], idle: dict["Stream", None]) -> None:
        self.context, self._turns, self._idle = context, turns, idle
        self._has_turn = False

    def received(self, requests: Iterator[Any]) -> Iterator[Any]:
        while True:
            with self.idle():
                request = next(requests, None)
            if request is None:
                return
            yield request

    def sent(self, responses: Iterator[Any]) -> Iterator[Any]:
        for response in responses:
            with self.idle():
                yield response

    @contextmanager
    def idle(self) -> Iterator[None]:
        self.end_turn()
        self._idle[self] = None
        try:
            yield
        finally:
            del self._idle[self]
        # The calls at work may be waiting for a lock that this one holds, so it goes on without a turn if it must.
        self.take_turn(_RESUME_SECONDS)

    def take_turn(self, seconds: float | None) -> None:
        with suppress(Empty):
            self._turns.get(timeout=seconds)
            self._has_turn = True

    def end_turn(self) -> None:
        if self._has_turn:
            self._has_turn = False
            self._turns.put(None)


def _refusal() -> OverloadedError:
    telemetry.CALLS_REFUSED.inc()
    return OverloadedError("the server's queue is full: try again later")
