"""Who makes a call, and whether they may."""

from contextvars import ContextVar
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

import grpc

from aislemap.errors import RefusedError
from aislemap.rpc import peers
from aislemap.v1 import common_pb2

ROLES = {"reader": common_pb2.ROLE_READER, "writer": common_pb2.ROLE_WRITER, "admin": common_pb2.ROLE_ADMIN}


class Caller(NamedTuple):
    name: str
    role: common_pb2.Role.ValueType


class Call(NamedTuple):
    method: str
    needs: common_pb2.Role.ValueType
    caller: Caller


current_call: ContextVar[Call] = ContextVar("current_call")
LOOPBACK = Caller("loopback", common_pb2.ROLE_ADMIN)


def identify(context: grpc.ServicerContext, plain: peers.Address | None) -> Caller:
    """`plain` is where a server without TLS listens: on loopback, for the user who runs it, who has every role."""
    if plain:
        if not (ends := _ends(context.peer(), plain)) or not peers.is_own_user(*ends):
            raise RefusedError("without TLS, this server answers only the user who runs it")
        return LOOPBACK
    for certificate in context.auth_context().get("x509_pem_cert", ()):
        return holder(certificate)
    raise RefusedError("the call needs a client certificate")


@lru_cache(maxsize=1024)
def _ends(peer: str, plain: peers.Address) -> tuple[peers.Address, peers.Address] | None:
    """The client's and the server's address, from gRPC's name for the client."""
    host, _, port = unquote(peer).partition(":")[2].rpartition(":")
    host = host.strip("[]")
    listening = plain[0] if plain[0].lower() != "localhost" else "::1" if ":" in host else "127.0.0.1"
    return ((host, int(port)), (listening, plain[1])) if port.isdigit() else None


@lru_cache(maxsize=1024)
def holder(certificate: bytes) -> Caller:
    from cryptography import x509

    subject = x509.load_pem_x509_certificate(certificate).subject
    names = subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)
    units = subject.get_attributes_for_oid(x509.NameOID.ORGANIZATIONAL_UNIT_NAME)
    roles = [ROLES[unit.value] for unit in units if isinstance(unit.value, str) and unit.value in ROLES]
    name = str(names[0].value) if names else subject.rfc4514_string()
    return Caller(name, max(roles, default=common_pb2.ROLE_UNSPECIFIED))


def require(role: common_pb2.Role.ValueType) -> None:
    """Refuses the current call unless its caller has the role. The server has checked the RPC's own role already."""
    call = current_call.get()
    if role == common_pb2.ROLE_UNSPECIFIED:
        raise RefusedError(f"{call.method} names no role, so nobody may call it")
    if call.caller.role < role:
        needed = next(word for word, value in ROLES.items() if value == role)
        raise RefusedError(f"{call.method} needs the {needed} role, which {call.caller.name} lacks")
