"""The base of each service's typed client."""

import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, Generic, Self, TypeVar, cast

import grpc
from google.protobuf import descriptor_pool
from google.protobuf.message import Message

from aislemap.errors import AislemapError, BadInputError, CancelledError, StateError, UnavailableError
from aislemap.progress import Progress, unwatched
from aislemap.rpc.channel import Channel
from aislemap.rpc.status import from_failure
from aislemap.settings import Settings
from aislemap.v1 import jobs_pb2
from aislemap.v1.jobs_pb2_grpc import JobServiceStub

StubT = TypeVar("StubT")
ResultT = TypeVar("ResultT", bound=Message)
_WATCH_TRIES = 10


class ServiceClient(Generic[StubT]):
    """Calls through `self._stub` have deadlines and retries, and raise aislemap's errors. Threads may share it."""

    def __init__(self, settings: Settings, service: str, stub: type[StubT]) -> None:
        if not (endpoint := settings.endpoint(service)):
            raise BadInputError(f"no endpoint is set for the {service} service")
        names = {stub.__name__.removesuffix("Stub"), "JobService"}
        described = [descriptor_pool.Default().FindServiceByName(f"aislemap.v1.{name}") for name in names]
        self._channel = Channel(settings, endpoint, described, f"{service} service")
        self._stub: StubT = cast(Any, stub)(self._channel)
        self._jobs = JobServiceStub(cast(grpc.Channel, self._channel))

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _run_job(
        self, start: Callable[[Any], Any], request: Any, result: type[ResultT], progress: Progress = unwatched
    ) -> ResultT:
        """Starts a job and waits for its result. Ctrl-C, or a `progress` that raises, cancels it.

        `request` is a message with a `request_id` field, or an iterable of them; the response has a `job` field.
        """
        request_id = uuid.uuid4().hex

        def named(message: Any) -> Any:
            message.request_id = message.request_id or request_id
            return message

        job: jobs_pb2.Job = start(named(request) if isinstance(request, Message) else map(named, request)).job
        try:
            for job in self._watch(job.id):  # noqa: B020
                progress(job.done, job.total)
        except (KeyboardInterrupt, CancelledError):
            with suppress(AislemapError):
                self._jobs.CancelJob(jobs_pb2.CancelJobRequest(id=job.id), timeout=5)
            raise
        if job.state != jobs_pb2.JOB_STATE_SUCCEEDED:
            raise from_failure(job.failure)
        if not job.result.Unpack(unpacked := result()):
            raise StateError(f"the job gave a {job.result.TypeName()}, not a {result.DESCRIPTOR.name}")
        return unpacked

    def _watch(self, job_id: str) -> Iterator[jobs_pb2.Job]:
        """The job after each change, through deadlines and restarts of the server."""
        failures = 0
        while True:
            try:
                for response in self._jobs.WatchJob(jobs_pb2.WatchJobRequest(id=job_id)):
                    failures = 0
                    yield response.job
                return
            except UnavailableError:
                if (failures := failures + 1) == _WATCH_TRIES:
                    raise
                time.sleep(0.5)
