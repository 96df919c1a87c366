"""The client of a server's status."""

from aislemap.ports.status import Status
from aislemap.rpc.client import ServiceClient
from aislemap.rpc.messages import from_message
from aislemap.settings import Settings
from aislemap.v1 import status_pb2 as pb
from aislemap.v1.status_pb2_grpc import StatusServiceStub


class StatusClient(ServiceClient[StatusServiceStub]):
    def __init__(self, settings: Settings, service: str = "all") -> None:
        super().__init__(settings, service, StatusServiceStub)

    def get(self) -> Status:
        return from_message(self._stub.GetStatus(pb.GetStatusRequest()), Status)
