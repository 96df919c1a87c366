"""The store rules over gRPC."""

from aislemap.ports.stores import Store, StoreRules
from aislemap.rpc.calls import Context
from aislemap.rpc.messages import from_message, to_message
from aislemap.v1 import stores_pb2 as pb
from aislemap.v1.stores_pb2_grpc import StoreServiceServicer


class StoresServer(StoreServiceServicer):
    def __init__(self, stores: StoreRules) -> None:
        self._stores = stores

    def ListStoreDefinitions(
        self, request: pb.ListStoreDefinitionsRequest, context: Context
    ) -> pb.ListStoreDefinitionsResponse:
        return to_message({"stores": list(self._stores.all().values())}, pb.ListStoreDefinitionsResponse)

    def PutStore(self, request: pb.PutStoreRequest, context: Context) -> pb.PutStoreResponse:
        self._stores.put(from_message(request.store, Store))
        return pb.PutStoreResponse()

    def RemoveStore(self, request: pb.RemoveStoreRequest, context: Context) -> pb.RemoveStoreResponse:
        self._stores.remove(request.name)
        return pb.RemoveStoreResponse()
