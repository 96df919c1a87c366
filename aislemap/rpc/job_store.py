"""Jobs as tasks in the database, so that any replica can answer for any job, also after a restart."""

from pathlib import Path

from aislemap.errors import UnavailableError
from aislemap.rpc.status import to_failure
from aislemap.settings import Settings
from aislemap.storage import filesystem
from aislemap.storage.database import Database, Schema
from aislemap.storage.tasks import TaskKind, Tasks
from aislemap.v1 import jobs_pb2 as pb

KEPT_JOBS = 1000
KEPT_SECONDS = 7 * 24 * 3600
OPEN_STATES = (pb.JOB_STATE_QUEUED, pb.JOB_STATE_RUNNING)


def interrupted(job: pb.Job) -> pb.Job:
    job.state = pb.JOB_STATE_FAILED
    job.failure.CopyFrom(to_failure(UnavailableError("the server stopped before the job ended: start it again")))
    return job


_JOB = TaskKind[pb.Job](
    "job", pb.Job.SerializeToString, pb.Job.FromString, lambda job: job.state in OPEN_STATES, interrupted
)


def _move_in_first_release(database: Database, settings: Settings) -> list[Path]:
    for path in (settings.home / "jobs").glob("[0-9a-f]*.json"):
        job = pb.Job.FromString(filesystem.read_json(path, bytes, 1))
        _JOB.save(database, job.id, job, job.create_time.seconds)
    return [settings.home / "jobs"]


SCHEMA = Schema("jobs", [_move_in_first_release])


def open_jobs(settings: Settings) -> Tasks[pb.Job]:
    return Tasks(settings, _JOB, SCHEMA)


def place_in_list(job: pb.Job) -> str:
    return f"{job.create_time.ToMicroseconds():020d}-{job.id}"


def state_of(job: pb.Job) -> str:
    return pb.JobState.Name(job.state).removeprefix("JOB_STATE_").lower()
