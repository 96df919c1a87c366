"""A server: the services on one port, with health and metrics on ports of their own."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import grpc
from google.protobuf import descriptor_pool
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2_grpc
from prometheus_client import start_http_server

from aislemap.errors import AislemapError, RefusedError
from aislemap.rpc import calls, peers, telemetry
from aislemap.rpc.admission import Admission
from aislemap.rpc.config import KEEPALIVE_MS, MAX_MESSAGE_BYTES, ServerSettings, is_loopback, load_identity
from aislemap.rpc.expiry import check_unexpired, expires_at
from aislemap.rpc.jobs import Jobs, JobServer
from aislemap.settings import Settings

_SPARE_THREADS = 64
LIVENESS = "liveness"
"""The health name that stays SERVING through a drain, when the server's own ("") and the services' do not."""


class Addresses(NamedTuple):
    grpc: str
    health: str
    metrics: str


class ReflectionPool:
    """protobuf's pool finds no file by a method's name, which is what load tools ask reflection for."""

    def __getattr__(self, name: str) -> Any:
        return getattr(descriptor_pool.Default(), name)

    def FindFileContainingSymbol(self, symbol: str) -> Any:
        try:
            return descriptor_pool.Default().FindMethodByName(symbol).containing_service.file
        except KeyError:
            return descriptor_pool.Default().FindFileContainingSymbol(symbol)


class _Reflection(reflection.ReflectionServicer):  # type: ignore[misc]
    """Tools keep this stream open for as long as they run."""

    def __init__(self, names: list[str], admission: Admission) -> None:
        super().__init__(names, ReflectionPool())
        self._admission = admission

    def ServerReflectionInfo(self, requests: Iterator[Any], context: grpc.ServicerContext) -> Iterator[Any]:
        with self._admission.stream(context) as stream:
            yield from stream.sent(super().ServerReflectionInfo(stream.received(requests), context))


class Server:
    def __init__(self, settings: Settings) -> None:
        self._config = config = settings.section("server", ServerSettings)
        self._identity = load_identity(settings)
        if not self._identity and not is_loopback(config.host):
            raise RefusedError(f"serving on {config.host} needs mutual TLS: run `aislemap certs`, then pass --tls")
        if self._identity:
            check_unexpired(self._identity)
            telemetry.CERTIFICATE_EXPIRY.set(expires_at(self._identity).timestamp())
        else:
            peers.check_users_are_told_apart()
        self.jobs = Jobs(settings)
        self._health = health.HealthServicer()
        self._names: list[str] = []
        self._admission = Admission(config)
        # Each admitted call has a thread, so that none waits behind an idle stream. The spare ones refuse the rest.
        threads = config.threads + config.queue + config.streams + _SPARE_THREADS
        self._main = grpc.server(
            ThreadPoolExecutor(threads, "call"),
            maximum_concurrent_rpcs=4 * threads,
            options=[
                ("grpc.so_reuseport", 0),
                ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
                # Clients look for new replicas only when a connection closes. Calls in flight are left to end.
                ("grpc.max_connection_age_ms", int(config.connection_seconds * 1000)),
                ("grpc.keepalive_time_ms", 3 * KEEPALIVE_MS),
                ("grpc.http2.min_ping_interval_without_data_ms", KEEPALIVE_MS // 2),
            ],
        )
        # Probes get threads of their own, so that a busy server is not taken for a dead one.
        self._probes = grpc.server(
            ThreadPoolExecutor(2, "probe"), maximum_concurrent_rpcs=64, options=[("grpc.so_reuseport", 0)]
        )

    def start(self, servicers: Iterable[object]) -> Addresses:
        servicers = [*servicers, JobServer(self.jobs, watchers=self._config.threads // 2)]
        names = [calls.service_of(servicer).full_name for servicer in servicers]
        addresses = self._bind()
        plain = None if self._identity else (self._config.host.strip("[]"), int(addresses.grpc.rpartition(":")[2]))
        self._main.add_generic_rpc_handlers([calls.handlers(each, self._admission, plain) for each in servicers])
        listed = [*names, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection_pb2_grpc.add_ServerReflectionServicer_to_server(_Reflection(listed, self._admission), self._main)
        for server in (self._main, self._probes):
            health_pb2_grpc.add_HealthServicer_to_server(self._health, server)
        self._names = ["", *names]
        for name in (*self._names, LIVENESS):
            self._health.set(name, health_pb2.HealthCheckResponse.SERVING)
        self._main.start()
        self._probes.start()
        return addresses

    def drain(self) -> None:
        """Takes no new calls, and gives the open calls and jobs `drain_seconds` to end."""
        for name in self._names:
            self._health.set(name, health_pb2.HealthCheckResponse.NOT_SERVING)
        stopped = self._main.stop(self._config.drain_seconds)
        self.jobs.drain(self._config.drain_seconds)
        stopped.wait()
        self._probes.stop(None).wait()

    def _bind(self) -> Addresses:
        config = self._config
        bare = config.host.strip("[]")
        host = f"[{bare}]" if ":" in bare else bare
        health_port, metrics_port = (
            named if named is not None else config.port + step if 0 < config.port < 65536 - step else 0
            for named, step in ((config.health_port, 1000), (config.metrics_port, 2000))
        )
        try:
            if self._identity:
                authority, key, certificate = self._identity
                credentials = grpc.ssl_server_credentials([(key, certificate)], authority, require_client_auth=True)
                port = self._main.add_secure_port(f"{host}:{config.port}", credentials)
            else:
                port = self._main.add_insecure_port(f"{host}:{config.port}")
            health_port = self._probes.add_insecure_port(f"{host}:{health_port}")
            metrics_port = start_http_server(metrics_port, bare)[0].server_port
        except (RuntimeError, OSError) as error:
            ports = f"{config.port}, {health_port} and {metrics_port}"
            raise AislemapError(f"cannot listen on ports {ports} of {host}: is one in use?") from error
        return Addresses(f"{host}:{port}", f"{host}:{health_port}", f"{host}:{metrics_port}")
