"""Long work on a server: a bounded queue of jobs, and the service that reports on them."""

import contextvars
import hashlib
import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, suppress

from google.protobuf.message import Message

from aislemap.errors import CancelledError, NotFoundError, UnavailableError
from aislemap.progress import Progress
from aislemap.rpc import access, telemetry
from aislemap.rpc.calls import Context
from aislemap.rpc.config import ServerSettings
from aislemap.rpc.job_store import KEPT_JOBS, KEPT_SECONDS, OPEN_STATES, interrupted, open_jobs, place_in_list, state_of
from aislemap.rpc.status import OverloadedError, to_failure
from aislemap.settings import Settings
from aislemap.v1 import jobs_pb2 as pb
from aislemap.v1.jobs_pb2_grpc import JobServiceServicer

Work = Callable[[Progress], Message]
_REPORT_SECONDS = 0.25


class Jobs:
    def __init__(self, settings: Settings) -> None:
        limits = settings.section("server", ServerSettings)
        self.store = open_jobs(settings)
        self.changed = threading.Condition()
        self.draining = False
        self._interrupted = False
        self._open = 0
        self._capacity = limits.job_threads + limits.job_queue
        self._turns = threading.Semaphore(limits.job_threads)

    def start(self, request_id: str, work: Work) -> pb.Job:
        """Queues the work, or gives the job that this caller started with this RPC and request ID before.

        The result is kept for days, beyond the reach of erasure: it must hold nothing about a subscriber.
        """
        call = access.current_call.get()
        named = repr((call.caller.name, call.method, request_id)).encode() if request_id else os.urandom(16)
        job = pb.Job(id=hashlib.sha256(named).hexdigest()[:24], kind=call.method, state=pb.JOB_STATE_QUEUED)
        job.caller, job.role = call.caller.name, call.needs
        job.create_time.GetCurrentTime()
        with self.store.admitting():
            with suppress(NotFoundError):
                return self.store.get(job.id)
            if self.draining:
                raise UnavailableError("the server is stopping")
            if self._open >= self._capacity:
                raise OverloadedError(f"the server has {self._capacity} jobs open: try again later")
            self.store.prune(KEPT_JOBS, KEPT_SECONDS)
            queued: Future[None] = Future()
            arguments = (self._run, pb.Job.FromString(job.SerializeToString()), work, queued)
            threading.Thread(target=contextvars.copy_context().run, args=arguments, daemon=True).start()
            queued.result()
        return job

    def drain(self, seconds: float) -> None:
        """Lets the open jobs end; near the end of the time, stops those that are left."""
        self.draining = True
        with self.changed:
            self.changed.wait_for(lambda: not self._open, seconds * 0.8)
            self._interrupted = True
            self.changed.wait_for(lambda: not self._open, seconds * 0.2)

    def _run(self, job: pb.Job, work: Work, queued: Future[None]) -> None:
        with ExitStack() as held:
            self._count(1)
            held.callback(self._count, -1)
            try:
                held.enter_context(self.store.claimed(job.id))
                self.store.save(job.id, job)
            except Exception as error:
                queued.set_exception(error)
                return
            queued.set_result(None)
            progress = self._progress(job)
            try:
                while not self._turns.acquire(timeout=_REPORT_SECONDS):
                    self._check_wanted(job)
                held.callback(self._turns.release)
                job.state = pb.JOB_STATE_RUNNING
                progress(0, 0)
                job.result.Pack(work(progress))
                job.state = pb.JOB_STATE_SUCCEEDED
            except BaseException as error:
                job.failure.CopyFrom(to_failure(error))
                job.state = pb.JOB_STATE_CANCELLED if isinstance(error, CancelledError) else pb.JOB_STATE_FAILED
                if self._interrupted and job.state == pb.JOB_STATE_CANCELLED:
                    interrupted(job)
            job.end_time.GetCurrentTime()
            self.store.save(job.id, job)
            state = state_of(job)
            telemetry.JOBS.labels(job.kind, state).inc()
            telemetry.log("job", id=job.id, kind=job.kind, state=state, caller=job.caller, reason=job.failure.reason)

    def _progress(self, job: pb.Job) -> Progress:
        due, reporting = 0.0, threading.Lock()

        def report(done: int, total: int) -> None:
            nonlocal due
            with reporting:
                job.done, job.total = int(done), int(total)
                if time.monotonic() >= due:
                    self._check_wanted(job)
                    self.store.save(job.id, job)
                    due = time.monotonic() + _REPORT_SECONDS

        return report

    def _check_wanted(self, job: pb.Job) -> None:
        if self._interrupted or self.store.is_cancelled(job.id):
            raise CancelledError("the job was cancelled")

    def _count(self, change: int) -> None:
        with self.changed:
            self._open += change
            telemetry.JOBS_OPEN.set(self._open)
            self.changed.notify_all()

    @property
    def open(self) -> int:
        return self._open


class JobServer(JobServiceServicer):
    def __init__(self, jobs: Jobs, watchers: int) -> None:
        self._jobs = jobs
        self._watchers = threading.Semaphore(watchers)
        self._store = jobs.store

    def GetJob(self, request: pb.GetJobRequest, context: Context) -> pb.GetJobResponse:
        return pb.GetJobResponse(job=_as_seen(self._store.get(request.id)))

    def ListJobs(self, request: pb.ListJobsRequest, context: Context) -> pb.ListJobsResponse:
        size = min(request.page_size, 1000) if request.page_size > 0 else 100
        left = [job for job in self._store.oldest_first() if place_in_list(job) < (request.page_token or "~")]
        left.sort(key=place_in_list, reverse=True)
        for job in left:
            job.ClearField("result")
        token = place_in_list(left[size - 1]) if len(left) > size else ""
        return pb.ListJobsResponse(jobs=map(_as_seen, left[:size]), next_page_token=token)

    def WatchJob(self, request: pb.WatchJobRequest, context: Context) -> Iterator[pb.WatchJobResponse]:
        yield pb.WatchJobResponse(job=(job := _as_seen(self._store.get(request.id))))
        if job.state not in OPEN_STATES:
            return
        # Each watcher holds a thread, and the job itself may need one to call back.
        if not self._watchers.acquire(blocking=False):
            raise OverloadedError("too many callers are watching jobs: ask again in a moment")
        try:
            yield from (pb.WatchJobResponse(job=changed) for changed in self._changes(job, context))
        finally:
            self._watchers.release()

    def CancelJob(self, request: pb.CancelJobRequest, context: Context) -> pb.CancelJobResponse:
        access.require(self._store.get(request.id).role)
        self._store.set_cancelled(request.id, True)
        return pb.CancelJobResponse(job=self._store.get(request.id))

    def _changes(self, sent: pb.Job, context: Context) -> Iterator[pb.Job]:
        while sent.state in OPEN_STATES and context.is_active():
            with self._jobs.changed:
                job = _as_seen(self._store.get(sent.id))
                if job == sent:
                    if self._jobs.draining and not self._jobs.open:
                        raise UnavailableError("the server is stopping")  # the job is another replica's
                    self._jobs.changed.wait(_REPORT_SECONDS)
                    continue
            yield (sent := job)


def _as_seen(job: pb.Job) -> pb.Job:
    if access.current_call.get().caller.role < job.role:
        job.ClearField("result")
        if job.HasField("failure"):
            job.failure.message = ""
    return job
