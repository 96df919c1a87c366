import json
import os
import threading
import urllib.request

import grpc
import polars as pl
import pytest
from google.rpc import error_details_pb2
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase
from grpc_status import rpc_status

from aislemap import errors
from aislemap.client.labeler import LabelerClient
from aislemap.ports.labeler import ITEM_SCHEMA
from aislemap.rpc.frames import to_arrow
from aislemap.rpc.status import DeadlineError, InternalError
from aislemap.settings import Settings
from aislemap.v1 import labeler_pb2 as pb
from aislemap.v1.labeler_pb2_grpc import LabelerServiceStub

Code = grpc.StatusCode
SERVING, NOT_SERVING = health_pb2.HealthCheckResponse.SERVING, health_pb2.HealthCheckResponse.NOT_SERVING
SLOW, QUICK = pb.GetLabelRequest(store="slow", item_id="1"), pb.GetLabelRequest(store="jd", item_id="1")
IMSI = "460001234567890"


def health(channel, service=""):
    return health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=service), timeout=30).status


def metrics(server):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{server.metrics}/metrics") as page:
        return page.read().decode()


def test_each_error_has_its_code_and_reason_and_comes_back_as_itself(gated, plain_channel):
    server = gated()
    stub, client = LabelerServiceStub(plain_channel(server.endpoint)), LabelerClient(server.settings)
    for kind, code in {
        errors.BadInputError: Code.INVALID_ARGUMENT,
        errors.NotFoundError: Code.NOT_FOUND,
        errors.LimitError: Code.OUT_OF_RANGE,
        errors.RefusedError: Code.PERMISSION_DENIED,
        errors.StateError: Code.FAILED_PRECONDITION,
        errors.UnavailableError: Code.UNAVAILABLE,
        errors.CancelledError: Code.CANCELLED,
        errors.AislemapError: Code.ABORTED,
    }.items():
        with pytest.raises(grpc.RpcError) as failed:
            stub.GetLabel(pb.GetLabelRequest(store=kind.__name__.lower(), item_id="原因" * 5000))
        info = error_details_pb2.ErrorInfo()
        rpc_status.from_call(failed.value).details[0].Unpack(info)
        assert (failed.value.code(), info.reason, info.domain) == (code, kind.reason, "aislemap")
        with pytest.raises(kind, match=r"^原因$") as raised:
            client.look_up(kind.__name__.lower(), pl.Series(["原因"]))
        assert type(raised.value) is kind


def test_a_fault_is_counted_and_logged_without_the_request(gated):
    server = gated("--log-level", "debug")
    with pytest.raises(InternalError, match="KeyError") as raised:
        LabelerClient(server.settings).look_up("faulty", pl.Series([IMSI]))
    page = metrics(server)
    assert 'aislemap_calls_total{code="INTERNAL",method="LabelerService/LookUpLabels"} 1.0' in page
    assert server.stop() == 0
    lines = [json.loads(line) for line in server.log.splitlines()]
    assert [line["event"] for line in lines] == ["serving", "fault", "call", "draining", "stopped"]
    assert "gated_server.py" in lines[1]["stack"][-1]
    assert IMSI not in f"{raised.value}{page}{server.log}"


def test_reflection_and_limits(gated, plain_channel):
    server = gated()
    channel = plain_channel(server.endpoint)
    reflected = ProtoReflectionDescriptorDatabase(channel)
    served = reflected.get_services()
    assert reflected.FindFileContainingSymbol("aislemap.v1.JobService.GetJob").name == "aislemap/v1/jobs.proto"
    assert {"aislemap.v1.LabelerService", "aislemap.v1.JobService", "grpc.health.v1.Health"} <= set(served)
    with pytest.raises(grpc.RpcError) as failed:
        channel.unary_unary("/aislemap.v1.LabelerService/GetLabel")(b"\xff\xff\xff")
    assert failed.value.code() == Code.INVALID_ARGUMENT
    client = LabelerClient(server.settings)
    with pytest.raises(errors.LimitError, match="too large"):
        client.look_up("jd", pl.Series(["1" * (17 << 20)]))
    with pytest.raises(errors.LimitError, match="10,000 records"):
        client._stub.BatchGetLabels(pb.BatchGetLabelsRequest(items=[pb.ItemKey()] * 10_001))
    with pytest.raises(DeadlineError):
        client._stub.GetLabel(SLOW, timeout=0.2)
    server.process.kill()  # the slow call would hold up a drain


def test_an_overloaded_server_refuses_stays_healthy_and_recovers(gated, plain_channel, home, until):
    server = gated(threads=2, queue=1)
    stub = LabelerServiceStub(plain_channel(server.endpoint))
    calls = [stub.GetLabel.future(SLOW) for _ in range(40)]
    # The gate is shut, so every call that has ended by now was refused without waiting for work.
    until(lambda: sum(call.done() for call in calls) == 37)
    assert {call.code() for call in calls if call.done()} == {Code.RESOURCE_EXHAUSTED}
    assert health(plain_channel(server.health)) == SERVING
    until(lambda: "aislemap_calls_open 3.0" in metrics(server))
    assert "aislemap_calls_refused_total 37.0" in metrics(server)
    (home / "open").touch()
    assert sum(call.code() == Code.OK for call in calls) == 3
    assert LabelerClient(server.settings).look_up("jd", pl.Series(["1"]))["label_id"].to_list() == ["001"]


def test_idle_streams_starve_neither_single_calls_nor_new_streams(gated, plain_channel, until):
    server = gated(threads=2, queue=0, streams=20)
    stub, silence = LabelerServiceStub(plain_channel(server.endpoint)), threading.Event()

    def open_stream():
        def requests():
            yield pb.StreamLabelsRequest(items=[pb.ItemKey(store="jd", item_id="1")])
            silence.wait()

        stream = stub.StreamLabels(requests(), timeout=200)
        assert next(stream).outcomes
        return stream

    try:
        streams = [open_stream() for _ in range(25)]
        assert stub.GetLabel(QUICK, timeout=30).label.label_id == "001"
        until(lambda: sum(stream.done() for stream in streams) == 5)
        assert streams[0].done() and not streams[-1].done()
    finally:
        silence.set()


def test_sigterm_lets_open_calls_end(gated, plain_channel, home, until):
    server = gated()
    stub, probes = LabelerServiceStub(plain_channel(server.endpoint)), plain_channel(server.health)
    call = stub.GetLabel.future(SLOW)
    until(lambda: list(home.glob("waiting-*")))
    server.process.terminate()
    until(lambda: health(probes) == NOT_SERVING)
    assert health(probes, "liveness") == SERVING
    until(lambda: stub.GetLabel.future(QUICK).code() == Code.UNAVAILABLE)
    (home / "open").touch()
    assert call.result().label.label_id == "001"
    assert server.process.wait() == 0


def test_a_stuck_call_does_not_outlast_the_drain(gated, plain_channel, home, until):
    server = gated(drain_seconds=0.3)
    call = LabelerServiceStub(plain_channel(server.endpoint)).GetLabel.future(SLOW)
    until(lambda: list(home.glob("waiting-*")))
    assert server.stop() == 0
    assert call.code() == Code.UNAVAILABLE


def test_half_an_upload_is_never_taken_for_all_of_it(gated, home):
    server = gated()
    client = LabelerClient(server.settings)
    part = pb.UpsertItemsRequest(
        store="jd", items=to_arrow(pl.DataFrame([("1", "A", "001", "A", 1, None)], ITEM_SCHEMA, orient="row"))
    )

    def cut_short(pause):
        yield part
        for _ in range(pause):
            client.look_up("jd", pl.Series(["1"]))
        raise errors.BadInputError("line 2 is wrong")

    for attempt in range(150):
        with pytest.raises(errors.BadInputError, match="line 2"):
            client._stub.UpsertItems(cut_short(attempt % 3))
    server.stop()
    assert not (home / "upserted").exists()


def test_calls_go_round_the_replicas_and_outlive_one(gated, until):
    first, second = gated(), gated()
    endpoints = {"AISLEMAP_ENDPOINTS_LABELER": f"{first.endpoint},{second.endpoint}"}
    client = LabelerClient(Settings(environment={**os.environ, **endpoints}))

    def answering():
        return {int(client.look_up("jd", pl.Series(["1"]))["label"][0]) for _ in range(4)}

    until(lambda: answering() == {first.process.pid, second.process.pid})
    first.process.kill()
    first.process.wait()
    assert answering() == {second.process.pid}
    second.stop()
    with pytest.raises(errors.UnavailableError, match="cannot reach the labeler service"):
        client.stores()


def test_a_port_in_use_is_named(gated, cli):
    port = gated().endpoint.rpartition(":")[2]
    failed = cli("serve", "labeler", "--port", port, "--health-port", 0, "--metrics-port", 0, status=1)
    assert f"cannot listen on ports {port}" in failed.stderr
