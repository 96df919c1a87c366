"""What surrounds every call to a servicer: its role, its deadline, its errors, its metrics and its log line."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import grpc
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from aislemap.errors import BadInputError, CancelledError, LimitError
from aislemap.privacy.audit import ACTOR
from aislemap.progress import Progress
from aislemap.rpc import access, telemetry
from aislemap.rpc.admission import Admission, Stream
from aislemap.rpc.config import MAX_BATCH_RECORDS
from aislemap.rpc.peers import Address
from aislemap.rpc.status import to_status
from aislemap.v1 import common_pb2

Context: TypeAlias = grpc.ServicerContext

_HANDLERS: dict[tuple[bool, bool], Callable[..., Any]] = {
    (False, False): grpc.unary_unary_rpc_method_handler,
    (False, True): grpc.unary_stream_rpc_method_handler,
    (True, False): grpc.stream_unary_rpc_method_handler,
    (True, True): grpc.stream_stream_rpc_method_handler,
}


def while_wanted(context: Context) -> Progress:
    """A Progress that stops the work once the caller has gone or the deadline has passed."""
    return lambda done, total: _check_wanted(context)


def _check_wanted(context: Context) -> None:
    if not context.is_active():
        raise CancelledError("the caller has gone")


def check_batch(records: int, limit: int = MAX_BATCH_RECORDS) -> None:
    if records > limit:
        raise LimitError(f"this call takes {limit:,} records, not {records:,}: send them in several")


def service_of(servicer: object) -> Any:
    """The descriptor of the service whose generated Servicer class this object extends."""
    base = next(kind for kind in type(servicer).__mro__ if kind.__module__.startswith("aislemap.v1."))
    return descriptor_pool.Default().FindServiceByName(f"aislemap.v1.{base.__name__.removesuffix('Servicer')}")


def handlers(servicer: object, admission: Admission, plain: Address | None) -> grpc.GenericRpcHandler:
    service = service_of(servicer)
    methods = {one.name: _handler(one, getattr(servicer, one.name), admission, plain) for one in service.methods}
    return grpc.method_handlers_generic_handler(service.full_name, methods)


def _handler(method: Any, behaviour: Callable[[Any, Context], Any], admission: Admission, plain: Address | None) -> Any:
    name = f"{method.containing_service.name}/{method.name}"
    needs = method.GetOptions().Extensions[common_pb2.role]
    request_type = message_factory.GetMessageClass(method.input_type)
    seconds, successes = telemetry.CALL_SECONDS.labels(name), telemetry.CALLS.labels(name, "OK")

    # Parsed here, not by gRPC, so that a refused caller costs no parsing and a bad message is not INTERNAL.
    def parsed(data: bytes) -> Any:
        try:
            return request_type.FromString(data)
        except DecodeError as error:
            raise BadInputError(f"the request is not a {method.input_type.name}") from error

    def answer(request: Any, context: Context, stream: Stream | None = None) -> Any:
        _check_wanted(context)
        if stream and method.client_streaming:
            return behaviour(map(parsed, stream.received(_whole(request, context))), context)
        return behaviour(parsed(request), context)

    @contextmanager
    def guarded(context: Context) -> Iterator[None]:
        started, code, caller = time.perf_counter(), "CANCELLED", ""
        try:
            call = access.Call(method.name, needs, access.identify(context, plain))
            access.current_call.set(call)
            ACTOR.set(caller := call.caller.name)
            access.require(needs)
            yield
            code = "OK"
        except GeneratorExit:
            raise
        except BaseException as error:  # a panic in Polars is no Exception
            status = to_status(error)
            code = status.code.name
            context.abort_with_status(status)
        finally:
            taken = time.perf_counter() - started
            (successes if code == "OK" else telemetry.CALLS.labels(name, code)).inc()
            seconds.observe(taken)
            routine = (code == "OK" and needs == common_pb2.ROLE_READER) or code == "RESOURCE_EXHAUSTED"
            level = logging.DEBUG if routine else logging.INFO if code == "OK" else logging.WARNING
            if telemetry.is_logged(level):
                telemetry.log("call", level, method=name, code=code, caller=caller, seconds=round(taken, 4))

    def single(request: Any, context: Context) -> Any:
        with guarded(context):
            return admission.single(answer, request, context).SerializeToString()

    def uploaded(requests: Any, context: Context) -> Any:
        with guarded(context), admission.stream(context) as stream:
            return answer(requests, context, stream).SerializeToString()

    def streamed(request: Any, context: Context) -> Iterator[bytes]:
        with guarded(context), admission.stream(context) as stream:
            yield from stream.sent(response.SerializeToString() for response in answer(request, context, stream))

    handle = streamed if method.server_streaming else uploaded if method.client_streaming else single
    return _HANDLERS[method.client_streaming, method.server_streaming](handle)


def _whole(requests: Iterator[bytes], context: Context) -> Iterator[bytes]:
    """The stream's messages. A stream that was cut raises, so that half an upload is never taken for all of it."""
    try:
        yield from requests
        # grpcio can end a cancelled stream as if it were complete; by a second read it has seen the cancellation.
        next(requests, None)
    except grpc.RpcError as error:
        raise CancelledError("the caller has gone") from error
    _check_wanted(context)
