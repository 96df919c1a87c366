"""The client of the store rules."""

from aislemap.ports.stores import Store, StoreRules
from aislemap.rpc.client import ServiceClient
from aislemap.rpc.messages import from_messages, to_message
from aislemap.settings import Settings
from aislemap.v1 import stores_pb2 as pb
from aislemap.v1.stores_pb2_grpc import StoreServiceStub


class StoresClient(ServiceClient[StoreServiceStub], StoreRules):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, "extractor", StoreServiceStub)

    def all(self) -> dict[str, Store]:
        stores = from_messages(self._stub.ListStoreDefinitions(pb.ListStoreDefinitionsRequest()).stores, Store)
        return {store.name: store for store in stores}

    def put(self, store: Store) -> None:
        self._stub.PutStore(to_message({"store": store}, pb.PutStoreRequest))

    def remove(self, name: str) -> None:
        self._stub.RemoveStore(pb.RemoveStoreRequest(name=name))
