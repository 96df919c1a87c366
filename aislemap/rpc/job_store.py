"""Jobs as files in the home folder, so that any replica can answer for any job, also after a restart.

Whoever runs a job holds a lock on its `.lock` file. The system frees the lock if that server dies.
"""

import fcntl
import re
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from aislemap.errors import NotFoundError, UnavailableError
from aislemap.rpc.status import to_failure
from aislemap.settings import Settings
from aislemap.storage import filesystem
from aislemap.v1 import jobs_pb2 as pb

KEPT_JOBS = 1000
KEPT_SECONDS = 7 * 24 * 3600
OPEN_STATES = (pb.JOB_STATE_QUEUED, pb.JOB_STATE_RUNNING)
INTERRUPTED = "the server stopped before the job ended: start it again"
_FORMAT = 1


class JobStore:
    def __init__(self, settings: Settings) -> None:
        self._folder = settings.folder("jobs")

    def admitting(self) -> AbstractContextManager[None]:
        return filesystem.locked(self._folder / "admission")

    def running(self, job_id: str) -> AbstractContextManager[None]:
        return filesystem.locked(self._path(job_id, "lock"))

    def save(self, job: pb.Job) -> None:
        filesystem.write_json(self._path(job.id, "json"), job.SerializeToString(), _FORMAT)

    def get(self, job_id: str) -> pb.Job:
        job = self._stored(job_id)
        if job.state in OPEN_STATES:
            with self._abandoned(job_id) as abandoned:
                if abandoned and (job := self._stored(job_id)).state in OPEN_STATES:
                    job.state = pb.JOB_STATE_FAILED
                    job.failure.CopyFrom(to_failure(UnavailableError(INTERRUPTED)))
        return job

    def newest_first(self) -> list[pb.Job]:
        jobs = []
        for path in self._folder.glob("[0-9a-f]*.json"):
            with suppress(NotFoundError):  # pruned meanwhile
                jobs.append(self.get(path.stem))
                jobs[-1].ClearField("result")
        return sorted(jobs, key=place_in_list, reverse=True)

    def cancel(self, job_id: str) -> None:
        if self.get(job_id).state in OPEN_STATES:
            self._path(job_id, "cancel").touch()

    def is_cancelled(self, job_id: str) -> bool:
        return self._path(job_id, "cancel").exists()

    def prune(self) -> None:
        """Forgets the ended jobs that are too old or too many. Call it inside `admitting()`."""
        ages = sorted((time.time() - path.stat().st_mtime, path.stem) for path in self._folder.glob("[0-9a-f]*.json"))
        for rank, (age, job_id) in enumerate(ages, 1):
            if (rank >= KEPT_JOBS or age > KEPT_SECONDS) and self.get(job_id).state not in OPEN_STATES:
                for suffix in ("json", "lock", "cancel"):
                    self._path(job_id, suffix).unlink(missing_ok=True)

    def _stored(self, job_id: str) -> pb.Job:
        if re.fullmatch("[0-9a-f]{24}", job_id):
            with suppress(FileNotFoundError):
                return pb.Job.FromString(filesystem.read_json(self._path(job_id, "json"), bytes, _FORMAT))
        raise NotFoundError("there is no such job")

    @contextmanager
    def _abandoned(self, job_id: str) -> Iterator[bool]:
        with self._path(job_id, "lock").open("a+b") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                free = True
            except BlockingIOError:
                free = False
            yield free

    def _path(self, job_id: str, suffix: str) -> Path:
        return self._folder / f"{job_id}.{suffix}"


def place_in_list(job: pb.Job) -> str:
    return f"{job.create_time.ToMicroseconds():020d}-{job.id}"


def state_of(job: pb.Job) -> str:
    return pb.JobState.Name(job.state).removeprefix("JOB_STATE_").lower()
