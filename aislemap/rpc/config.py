"""The settings of servers and clients, and the limits that both ends must agree on."""

import os
from pathlib import Path
from typing import Annotated, NamedTuple

from msgspec import Meta

from aislemap.errors import BadInputError
from aislemap.settings import Section, Settings

MAX_MESSAGE_BYTES = 16 << 20
MAX_BATCH_RECORDS = 10_000
MAX_TABLE_ROWS = 100_000
KEEPALIVE_MS = 20_000

_Port = Annotated[int, Meta(ge=0, le=65535)]
_Count = Annotated[int, Meta(ge=1, le=10_000)]
_Seconds = Annotated[float, Meta(gt=0, le=1_000_000)]


class ServerSettings(Section, frozen=True):
    """`[server]`."""

    host: str = "127.0.0.1"
    port: _Port = 7070  # 0 takes any free port
    health_port: _Port | None = None  # the port plus 1,000
    metrics_port: _Port | None = None  # the port plus 2,000
    roots: tuple[str, ...] = ()  # the home's inbox folder
    threads: _Count = max(16, 2 * (os.cpu_count() or 1))
    shards: _Count | None = None  # one for each core
    queue: Annotated[int, Meta(ge=0, le=10_000)] = 48
    streams: _Count = 256
    job_threads: _Count = 2
    job_queue: Annotated[int, Meta(ge=0, le=1000)] = 14
    drain_seconds: _Seconds = 25
    connection_seconds: _Seconds = 30


class ClientSettings(Section, frozen=True):
    """`[client]`: the deadlines of a single call, and of a stream."""

    call_seconds: _Seconds = 120
    stream_seconds: _Seconds = 6 * 3600


class TlsSettings(Section, frozen=True):
    """`[tls]`: the folder of ca.crt, tls.crt and tls.key, and the name to expect of servers if not their host's."""

    folder: str = ""
    server_name: str = ""


class Identity(NamedTuple):
    authority: bytes
    key: bytes
    certificate: bytes


IDENTITY_FILES = ("ca.crt", "tls.key", "tls.crt")


def load_identity(settings: Settings) -> Identity | None:
    if not (named := settings.section("tls", TlsSettings).folder):
        return None
    import ssl

    authority, key, certificate = (Path(named).expanduser() / name for name in IDENTITY_FILES)
    try:
        identity = Identity(authority.read_bytes(), key.read_bytes(), certificate.read_bytes())
        # gRPC reports unusable files only as a failure to bind or connect.
        ssl.create_default_context(cafile=authority).load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise BadInputError(f"cannot use the TLS files in {named} ({', '.join(IDENTITY_FILES)}): {error}") from error
    return identity


def is_loopback(host: str) -> bool:
    import ipaddress

    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"
