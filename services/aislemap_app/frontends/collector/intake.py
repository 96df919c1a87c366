"""Joins what many requests bring into one call of the profile service."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from starlette.concurrency import run_in_threadpool

from aislemap.errors import UnavailableError

MAX_PENDING = 20_000
T = TypeVar("T")


class Intake(Generic[T]):
    """What arrives while one call runs makes the next. A request is answered only once its part is stored."""

    def __init__(self, store: Callable[[list[T]], object]) -> None:
        self._store = store
        self._turn = asyncio.Lock()
        self._pending: list[T] = []
        self._next: asyncio.Task[None] | None = None

    async def add(self, values: Sequence[T]) -> None:
        if len(self._pending) + len(values) > MAX_PENDING:
            raise UnavailableError("the collector is overloaded: try again later")
        self._pending += values
        self._next = self._next or asyncio.create_task(self._flush())
        await asyncio.shield(self._next)

    async def _flush(self) -> None:
        async with self._turn:
            values, self._pending, self._next = self._pending, [], None
            await run_in_threadpool(self._store, values)
