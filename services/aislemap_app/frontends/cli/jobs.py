"""`aislemap jobs`."""

import importlib
import pkgutil
from contextlib import suppress

import click
import msgspec
from google.protobuf import json_format

from aislemap import v1
from aislemap.client.jobs import JobsClient
from aislemap.errors import BadInputError, NotFoundError
from aislemap.rpc.job_store import place_in_list, state_of
from aislemap.rpc.status import from_failure
from aislemap.settings import Endpoints, Settings
from aislemap.v1.jobs_pb2 import Job
from aislemap_app.frontends.cli.output import print_json, print_table, progress_bar


@click.group("jobs")
def command() -> None:
    """List, watch and cancel the jobs of the servers under [endpoints]."""


@command.command("list")
def list_jobs() -> None:
    """List jobs, newest first."""
    jobs = {job.id: job for server in _servers() for job in server.newest_first()}
    rows = (
        (job.id, job.kind, state_of(job), job.done, job.total, job.caller, job.create_time.ToJsonString())
        for job in sorted(jobs.values(), key=place_in_list, reverse=True)
    )
    print_table(["id", "kind", "state", "done", "total", "caller", "created"], rows)


@command.command()
@click.argument("job_id")
def show(job_id: str) -> None:
    """Print a job, and its result, as JSON."""
    _print(_server_of(job_id).get(job_id))


@command.command()
@click.argument("job_id")
def watch(job_id: str) -> None:
    """Wait for a job to end, and print it. Ctrl-C leaves it running."""
    with progress_bar("job") as progress:
        for job in _server_of(job_id).watch(job_id):
            progress(job.done, job.total)
    _print(job)
    if job.HasField("failure"):
        raise from_failure(job.failure)


@command.command()
@click.argument("job_id")
def cancel(job_id: str) -> None:
    """Stop a job at its next safe point, and print how it ended."""
    server = _server_of(job_id)
    server.cancel(job_id)
    *_, ended = server.watch(job_id)
    _print(ended)


def _servers() -> list[JobsClient]:
    settings = Settings()
    named = msgspec.structs.asdict(settings.section("endpoints", Endpoints))
    services = {endpoint: service for service, endpoint in named.items() if endpoint}
    if not services:
        raise BadInputError("jobs run on servers, and no endpoint is set: try AISLEMAP_ENDPOINTS_ALL=127.0.0.1:7070")
    return [JobsClient(settings, service) for service in services.values()]


def _server_of(job_id: str) -> JobsClient:
    for server in _servers():
        with suppress(NotFoundError):
            server.get(job_id)
            return server
    raise NotFoundError(f"there is no job {job_id}")


def _print(job: Job) -> None:
    for module in pkgutil.iter_modules(v1.__path__):  # a result can be of any service's type
        importlib.import_module(f"{v1.__name__}.{module.name}")
    print_json(json_format.MessageToDict(job, preserving_proto_field_name=True))
