"""A server's status, over gRPC and as Prometheus gauges."""

import threading
import time
from collections.abc import Callable, Collection, Iterator

from prometheus_client.core import REGISTRY, GaugeMetricFamily
from prometheus_client.registry import Collector

from aislemap.ports.status import Status
from aislemap.rpc.calls import Context
from aislemap.rpc.coalescing import Coalescer
from aislemap.rpc.messages import to_message
from aislemap.v1 import status_pb2 as pb
from aislemap.v1.status_pb2_grpc import StatusServiceServicer

_FRESH_SECONDS = 20
_PATIENCE_SECONDS = 5  # Prometheus gives a scrape ten


class StatusServer(StatusServiceServicer):
    def __init__(self, check: Callable[[], Status], services: Collection[str]) -> None:
        self._checks = Coalescer[None, Status](lambda callers: [check()] * len(callers))
        REGISTRY.register(_Gauges(check, services))

    def GetStatus(self, request: pb.GetStatusRequest, context: Context) -> pb.GetStatusResponse:
        return to_message(self._checks.ask(None), pb.GetStatusResponse)


class _Gauges(Collector):
    """A scrape starts a check if the last is old, and shows the last one's figures if the new one hangs."""

    def __init__(self, check: Callable[[], Status], services: Collection[str]) -> None:
        self._check, self._services = check, services
        self._status: Status | None = None
        self._due = 0.0
        self._checking = threading.Lock()

    def describe(self) -> list[GaugeMetricFamily]:
        return []  # or registering would run the checks

    def collect(self) -> Iterator[GaugeMetricFamily]:
        if time.monotonic() >= self._due and self._checking.acquire(blocking=False):
            (checker := threading.Thread(target=self._refresh, daemon=True)).start()
            checker.join(_PATIENCE_SECONDS)
        if not (status := self._status):
            return
        up = GaugeMetricFamily("aislemap_dependency_up", "1 if the server can use it.", labels=["dependency"])
        for check in status.checks:
            up.add_metric([check.dependency], not check.failure)
        yield up
        times = {"last_purge": status.last_purge} if "profile" in self._services else {}
        if "extractor" in self._services:
            times |= {"newest_event": status.newest_event, "last_run": status.last_run}
            failed = status.last_run_failed_files
            yield GaugeMetricFamily("aislemap_last_run_failed_files", "Files that it could not read.", failed)
        for name, moment in times.items():
            yield GaugeMetricFamily(
                f"aislemap_{name}_timestamp_seconds", "0 if never.", moment.timestamp() if moment else 0
            )

    def _refresh(self) -> None:
        try:
            self._status, self._due = self._check(), time.monotonic() + _FRESH_SECONDS
        finally:
            self._checking.release()
