"""A Python gRPC server whose `GetLabel` does nothing: the ceiling for any single call. It prints its address."""

from concurrent.futures import ThreadPoolExecutor

import grpc
from grpc_reflection.v1alpha import reflection

from aislemap.rpc.server import ReflectionPool
from aislemap.v1 import labeler_pb2, labeler_pb2_grpc


class Empty(labeler_pb2_grpc.LabelerServiceServicer):
    def GetLabel(self, request, context):
        return labeler_pb2.GetLabelResponse()


if __name__ == "__main__":
    server = grpc.server(ThreadPoolExecutor(16))
    labeler_pb2_grpc.add_LabelerServiceServicer_to_server(Empty(), server)
    reflection.enable_server_reflection(["aislemap.v1.LabelerService"], server, ReflectionPool())
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(f"127.0.0.1:{port}", flush=True)
    server.wait_for_termination()
