"""The engine that fans shards out to extractor replicas.

gRPC sends each call to the next replica, and a replica with no free slot says so at once. The driver offers shards
until all say so, and again whenever one ends or a moment has passed. So it needs no list of replicas, and one that
appears in the middle of a run gets work as soon as DNS names it.
"""

import queue
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Generic, NamedTuple, get_type_hints

import msgspec

from aislemap.client.extractor import ExtractorClient
from aislemap.errors import UnavailableError
from aislemap.progress import Progress, unwatched
from aislemap.settings import Section
from aislemap_app.engines.engine import Result, Task, Work

_OFFER_SECONDS = 0.5
_RETRY_PAUSE_SECONDS = 1.0
_LEAST_TRIES = 3
_DISCOVERY_SECONDS = 15


class RemoteSettings(Section, frozen=True):
    """`[remote]`: how long a shard is tried again after it first lost its replica, or the labeler."""

    retry_seconds: Annotated[float, msgspec.Meta(ge=0)] = 300


def _slots_by_replica(client: ExtractorClient, expected: int) -> dict[str, int]:
    """Asks round the replicas until no new one answers; connections to them open a moment apart."""
    slots: dict[str, int] = {}
    give_up, repeats = time.monotonic() + _DISCOVERY_SECONDS, 0
    while repeats < len(slots) + 3 or (len(slots) < expected and time.monotonic() < give_up):
        described = client.describe_replica()
        repeats = repeats + 1 if described.replica in slots else 0
        slots[described.replica] = described.slots
        if repeats > len(slots) + 3:
            time.sleep(0.1)
    return slots


class RemoteEngine:
    def __init__(self, client: ExtractorClient, expected_replicas: int, workers: int, retry_seconds: float) -> None:
        slots = _slots_by_replica(client, expected_replicas)
        self.workers = workers or sum(slots.values())
        self.client, self.replicas, self.most_at_once = client, len(slots), workers
        self.retry_seconds = retry_seconds

    def map(self, work: Work[Task, Result], tasks: Sequence[Task], progress: Progress = unwatched) -> Iterator[Result]:
        return _FanOut(self, work, tasks).results(progress)


class _Ended(NamedTuple):
    number: int
    outcome: bytes | BaseException


class _FanOut(Generic[Task, Result]):
    def __init__(self, engine: RemoteEngine, work: Work[Task, Result], tasks: Sequence[Task]) -> None:
        self._engine, self._kind, self._tasks = engine, work.__name__, tasks
        self._decode = msgspec.json.Decoder(get_type_hints(work)["return"]).decode
        self._waiting = deque(range(len(tasks)))
        self._running: dict[int, float] = {}  # the share that is done
        self._ended: queue.SimpleQueue[_Ended] = queue.SimpleQueue()
        self._failures: dict[int, list[float]] = {}  # when
        self._stopped = False

    def results(self, progress: Progress) -> Iterator[Result]:
        left = len(self._tasks)
        try:
            while left:
                if self._ended.empty():
                    self._offer()
                done = len(self._tasks) - left + sum(self._running.values())
                progress(int(1000 * done / len(self._tasks)), 1000)
                try:
                    number, outcome = self._ended.get(timeout=_OFFER_SECONDS)
                except queue.Empty:
                    continue
                self._running.pop(number, None)
                if isinstance(outcome, BaseException):
                    self._retry(number, outcome)
                else:
                    left -= 1
                    yield self._decode(outcome)
        finally:
            self._stopped = True

    def _offer(self) -> None:
        """Starts shards until a whole round of replicas is busy."""
        refusals, limit = 0, self._engine.most_at_once or len(self._tasks)
        while self._waiting and len(self._running) < limit and refusals <= self._engine.replicas:
            number = self._waiting[0]
            if time.monotonic() < self._failures.get(number, [-_RETRY_PAUSE_SECONDS])[-1] + _RETRY_PAUSE_SECONDS:
                return
            responses = self._engine.client.run_shard(self._kind, msgspec.json.encode(self._tasks[number]))
            try:
                busy = next(responses).busy
            except UnavailableError as error:
                self._ended.put(_Ended(self._waiting.popleft(), error))
                return
            refusals = refusals + 1 if busy else 0
            if not busy:
                self._running[self._waiting.popleft()] = 0.0
                threading.Thread(target=self._follow, args=(number, responses), daemon=True).start()

    def _follow(self, number: int, responses: Iterator[Any]) -> None:
        """Reads the stream to its end: one that is dropped counts as cancelled on the replica."""
        outcome: bytes | BaseException = UnavailableError("a replica ended a shard with no result")
        try:
            for response in responses:
                if self._stopped:
                    return
                if response.HasField("result"):
                    outcome = response.result
                else:
                    self._running[number] = response.share_done
        except BaseException as error:
            outcome = error
        self._ended.put(_Ended(number, outcome))

    def _retry(self, number: int, error: BaseException) -> None:
        if not isinstance(error, UnavailableError):
            raise error
        times = self._failures.setdefault(number, [])
        times.append(time.monotonic())
        if len(times) >= _LEAST_TRIES and times[-1] - times[0] >= self._engine.retry_seconds:
            raise UnavailableError(f"a shard failed {len(times)} times; finished ones are kept for a rerun: {error}")
        self._waiting.appendleft(number)
