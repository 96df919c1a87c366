"""The client of a server's jobs."""

from collections.abc import Iterator

from aislemap.rpc.client import ServiceClient
from aislemap.settings import Settings
from aislemap.v1 import jobs_pb2 as pb
from aislemap.v1.jobs_pb2_grpc import JobServiceStub


class JobsClient(ServiceClient[JobServiceStub]):
    def __init__(self, settings: Settings, service: str = "all") -> None:
        """The jobs that the server of this service knows."""
        super().__init__(settings, service, JobServiceStub)

    def get(self, job_id: str) -> pb.Job:
        return self._stub.GetJob(pb.GetJobRequest(id=job_id)).job

    def newest_first(self) -> Iterator[pb.Job]:
        request = pb.ListJobsRequest(page_size=1000)
        while True:
            page = self._stub.ListJobs(request)
            yield from page.jobs
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def watch(self, job_id: str) -> Iterator[pb.Job]:
        return self._watch(job_id)

    def cancel(self, job_id: str) -> pb.Job:
        return self._stub.CancelJob(pb.CancelJobRequest(id=job_id)).job
