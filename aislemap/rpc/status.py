"""aislemap's errors as gRPC statuses and Failure messages, and back."""

import logging
import traceback
from pathlib import Path

import grpc
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status

from aislemap import errors
from aislemap.v1.common_pb2 import Failure

DOMAIN = "aislemap"
_MAX_MESSAGE_BYTES = 1200  # it travels twice, escaped, in trailers that clients cap at 8 KiB
_Code = grpc.StatusCode


class InternalError(errors.AislemapError):
    """A fault in the server."""

    reason = "INTERNAL"


class OverloadedError(errors.UnavailableError):
    """The server's queue is full, and it did none of the work."""

    reason = "OVERLOADED"


class DeadlineError(errors.UnavailableError):
    """The call's deadline passed. The work may or may not have been done."""

    reason = "DEADLINE_EXCEEDED"


_CODES: dict[type[errors.AislemapError], grpc.StatusCode] = {
    errors.AislemapError: _Code.ABORTED,
    errors.LimitError: _Code.OUT_OF_RANGE,
    errors.BadInputError: _Code.INVALID_ARGUMENT,
    errors.NotFoundError: _Code.NOT_FOUND,
    errors.RefusedError: _Code.PERMISSION_DENIED,
    errors.ConflictError: _Code.FAILED_PRECONDITION,
    errors.DiskFullError: _Code.FAILED_PRECONDITION,
    errors.StateError: _Code.FAILED_PRECONDITION,
    errors.UnavailableError: _Code.UNAVAILABLE,
    errors.CancelledError: _Code.CANCELLED,
    InternalError: _Code.INTERNAL,
    OverloadedError: _Code.RESOURCE_EXHAUSTED,
    DeadlineError: _Code.DEADLINE_EXCEEDED,
}
_BY_REASON = {kind.reason: kind for kind in _CODES}
_BY_CODE = {code: kind for kind, code in _CODES.items()} | {_Code.UNAUTHENTICATED: errors.RefusedError}


def to_failure(error: BaseException) -> Failure:
    """The text of an unexpected error may quote the request, so only its type and place are told or logged."""
    if not isinstance(error, errors.AislemapError):
        frames = traceback.extract_tb(error.__traceback__)
        stack = [f"{'/'.join(Path(frame.filename).parts[-2:])}:{frame.lineno}" for frame in frames]
        logging.getLogger("aislemap").error("fault", extra={"fields": {"type": type(error).__name__, "stack": stack}})
        cause = error.strerror if isinstance(error, OSError) and error.strerror else type(error).__name__
        error = InternalError(f"the server failed ({cause}): see its log")
    known = next(kind for kind in type(error).__mro__ if kind in _CODES)
    message = str(error).encode(errors="replace")[:_MAX_MESSAGE_BYTES].decode(errors="ignore")
    return Failure(reason=vars(known)["reason"], message=message)


def from_failure(failure: Failure) -> errors.AislemapError:
    return _BY_REASON.get(failure.reason, errors.AislemapError)(failure.message)


def to_status(error: BaseException) -> grpc.Status:
    failure = to_failure(error)
    status = status_pb2.Status(code=_CODES[_BY_REASON[failure.reason]].value[0], message=failure.message)
    status.details.add().Pack(error_details_pb2.ErrorInfo(reason=failure.reason, domain=DOMAIN))
    converted: grpc.Status = rpc_status.to_status(status)
    return converted


def from_rpc_error(error: grpc.RpcError, server: str) -> errors.AislemapError:
    info = error_details_pb2.ErrorInfo()
    status = rpc_status.from_call(error)
    if status and any(detail.Unpack(info) for detail in status.details) and info.domain == DOMAIN:
        return from_failure(Failure(reason=info.reason, message=status.message))
    # The rest come from gRPC itself, which has one code for a full queue and for a message that is too large.
    code, details = error.code(), error.details() or ""
    if code == _Code.RESOURCE_EXHAUSTED and "larger than max" in details:
        return errors.LimitError(f"a message is too large for {server}: {details}")
    if code == _Code.UNIMPLEMENTED:
        return errors.StateError(f"{server} does not serve this call: check the endpoint and the server's version")
    if code == _Code.RESOURCE_EXHAUSTED:
        return OverloadedError(f"{server} is overloaded: try again later")
    if code == _Code.UNAVAILABLE:
        return errors.UnavailableError(f"cannot reach {server}, or it refused our certificate: {details}")
    return _BY_CODE.get(code, errors.AislemapError)(f"{server}: {details}")
