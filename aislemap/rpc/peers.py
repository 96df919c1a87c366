"""Who owns the other end of a loopback connection. Linux tells, through sock_diag(7)."""

import ctypes
import os
import socket
import struct
from functools import lru_cache

from aislemap.errors import RefusedError

Address = tuple[str, int]

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST = 4, 20, 1
_ESTABLISHED = 1
_NO_COOKIE = b"\xff" * 8
_REQUEST = struct.Struct("=IHH8x BB2xI 2s2s16s16s4x8s")  # nlmsghdr, inet_diag_req_v2 and its inet_diag_sockid
_ANSWER = struct.Struct("=4xH10x xB2x48x12xII")  # the message's type; the socket's state, user and inode
# Linux answers at once. These calls keep the GIL, as handing it over twice would cost a small call more than they do.
_LIBC = ctypes.PyDLL(None, use_errno=True)
_idle_sockets: list[socket.socket] = []


def is_own_user(client: Address, server: Address) -> bool:
    return owner(client, server) == os.geteuid()


def owner(client: Address, server: Address) -> int | None:
    """The user who holds the client's end. One that is closed already is no one's.

    The answer is never kept, since another user may get the port as soon as it is free.
    """
    if not (question := _question(client, server)):
        return None
    try:
        kernel = _idle_sockets.pop()
    except IndexError:
        kernel = socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG)
    answer = ctypes.create_string_buffer(_ANSWER.size)  # the rest of it is dropped
    for call, buffer in ((_LIBC.write, question), (_LIBC.read, answer)):
        if call(kernel.fileno(), buffer, ctypes.c_size_t(len(buffer))) < 0:
            raise OSError(ctypes.get_errno(), "cannot ask who owns a connection")
    _idle_sockets.append(kernel)
    kind, state, user, inode = _ANSWER.unpack_from(answer)
    return int(user) if kind == _SOCK_DIAG_BY_FAMILY and state == _ESTABLISHED and inode else None


@lru_cache(maxsize=1024)
def _question(client: Address, server: Address) -> bytes | None:
    hosts = [host.removeprefix("::ffff:") for host, _ in (client, server)]
    family = socket.AF_INET6 if ":" in hosts[0] else socket.AF_INET
    try:
        ends = [port.to_bytes(2) for _, port in (client, server)] + [socket.inet_pton(family, host) for host in hosts]
    except OSError:
        return None
    header = (_REQUEST.size, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST)
    return _REQUEST.pack(*header, family, socket.IPPROTO_TCP, 1 << _ESTABLISHED, *ends, _NO_COOKIE)


def check_users_are_told_apart() -> None:
    """For a server without TLS, as it starts."""
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()) as client:
        if not hasattr(socket, "AF_NETLINK") or not is_own_user(client.getsockname(), server.getsockname()):
            raise RefusedError("this system does not tell which user is calling: run `aislemap certs`, then pass --tls")
