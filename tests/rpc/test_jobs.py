import json

import pytest

from aislemap import errors
from aislemap.client.jobs import JobsClient
from aislemap.client.labeler import LabelerClient
from aislemap.rpc import job_store
from aislemap.rpc.status import InternalError
from aislemap.v1 import jobs_pb2
from aislemap.v1 import labeler_pb2 as pb


def start(server, request_id=""):
    with LabelerClient(server.settings) as client:
        return client._stub.ImportCatalog(pb.ImportCatalogRequest(request_id=request_id)).job.id


def run(server, progress, path=""):
    with LabelerClient(server.settings) as client:
        return client._run_job(client._stub.ImportCatalog, pb.ImportCatalogRequest(path=path), pb.ItemLabel, progress)


def test_a_job_reports_progress_and_gives_its_result(gated, home, cli):
    server = gated()

    def open_when_half_done(done, total):
        if (done, total) == (1, 2):
            (home / "open").touch()

    assert run(server, open_when_half_done).category == "loopback"
    [row] = [line.split("\t") for line in cli("jobs", "list", env=server.env).stdout.splitlines()[1:]]
    assert row[1:3] == ["ImportCatalog", "succeeded"]
    assert json.loads(cli("jobs", "watch", row[0], env=server.env).stdout)["result"]["category"] == "loopback"
    assert "no job" in cli("jobs", "show", "../admission", env=server.env, status=2).stderr

    with pytest.raises(InternalError):
        run(server, open_when_half_done, path="460001234567890")
    assert "460001234567890" not in server.log + repr(list(JobsClient(server.settings, "labeler").newest_first()))


def test_replicas_share_jobs_and_request_ids(gated, home, cli, until):
    first, second = gated(), gated()
    job_id = start(first, "monday")
    assert start(second, "monday") == job_id
    until(lambda: list(home.glob("waiting-*")))
    assert json.loads(cli("jobs", "cancel", job_id, env=second.env).stdout)["state"] == "JOB_STATE_CANCELLED"
    assert len(list(home.glob("waiting-*"))) == 1


def test_a_caller_who_gives_up_cancels_the_job(gated):
    server = gated()

    def interrupt(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(server, interrupt)
    jobs = JobsClient(server.settings, "labeler")
    *_, ended = jobs.watch(next(jobs.newest_first()).id)
    assert ended.state == jobs_pb2.JOB_STATE_CANCELLED


def test_the_queue_is_bounded_and_pages_cover_it(gated, home):
    server = gated(job_threads=1, job_queue=2)
    started = [start(server) for _ in range(3)]
    with pytest.raises(errors.UnavailableError, match="3 jobs open"):
        start(server)
    jobs = JobsClient(server.settings, "labeler")
    page = jobs._stub.ListJobs(jobs_pb2.ListJobsRequest(page_size=2))
    rest = jobs._stub.ListJobs(jobs_pb2.ListJobsRequest(page_size=2, page_token=page.next_page_token))
    assert [job.id for job in [*page.jobs, *rest.jobs]] == started[::-1] and not rest.next_page_token
    assert len(list(home.glob("waiting-*"))) == 1
    (home / "open").touch()
    assert {list(jobs.watch(job_id))[-1].state for job_id in started} == {jobs_pb2.JOB_STATE_SUCCEEDED}


def test_watchers_leave_threads_for_other_calls(gated, home):
    server = gated(threads=2)
    job_id, jobs = start(server), JobsClient(server.settings, "labeler")
    watches = [jobs.watch(job_id) for _ in range(4)]
    assert {next(watch).id for watch in watches} == {jobs.get(job_id).id}
    (home / "open").touch()
    assert {list(watch)[-1].state for watch in watches} == {jobs_pb2.JOB_STATE_SUCCEEDED}


@pytest.mark.parametrize("ending", ["kill", "terminate"])
def test_a_job_whose_server_stopped_has_failed(gated, settings, ending):
    server = gated(drain_seconds=1)
    job_id = start(server)
    getattr(server.process, ending)()
    server.process.wait()
    job = job_store.open_jobs(settings).get(job_id)
    assert (job.state, job.failure.reason) == (jobs_pb2.JOB_STATE_FAILED, "UNAVAILABLE")


def test_old_jobs_are_forgotten(either_database, settings):
    store = job_store.open_jobs(settings)
    with store.claimed("f"):
        store.save("f", jobs_pb2.Job(id="f", state=jobs_pb2.JOB_STATE_RUNNING))
        for number in "012345":
            store.save(number, jobs_pb2.Job(id=number, state=jobs_pb2.JOB_STATE_SUCCEEDED))
        store.prune(kept=3, seconds=3600)
        assert [(job.id, job_store.state_of(job)) for job in store.oldest_first()] == [
            ("f", "running"),
            ("4", "succeeded"),
            ("5", "succeeded"),
        ]
    assert job_store.state_of(store.get("f")) == "failed"
