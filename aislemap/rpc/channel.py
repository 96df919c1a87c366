"""The client's channel: balanced, with deadlines and safe retries, and raising aislemap's errors."""

import json
import queue
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import grpc
from google.protobuf.descriptor_pb2 import MethodOptions

from aislemap.errors import BadInputError, RefusedError
from aislemap.rpc.config import (
    KEEPALIVE_MS,
    MAX_MESSAGE_BYTES,
    ClientSettings,
    TlsSettings,
    is_loopback,
    load_identity,
)
from aislemap.rpc.status import from_rpc_error
from aislemap.settings import Settings

_ENDPOINT = re.compile(r"(\[[0-9a-fA-F:.]+\]|[\w.-]+):(\d{1,5})")


class Channel:
    """What a generated stub needs of a grpc.Channel."""

    def __init__(self, settings: Settings, endpoint: str, services: Iterable[Any], name: str) -> None:
        self._server = f"the {name} at {endpoint}"
        self._deadlines = settings.section("client", ClientSettings)
        target, hosts = _target(endpoint)
        options: list[tuple[str, Any]] = [
            ("grpc.service_config", _service_config(services)),
            ("grpc.service_config_disable_resolution", 1),
            ("grpc.use_local_subchannel_pool", 1),
            ("grpc.max_receive_message_length", 16 * MAX_MESSAGE_BYTES),
            ("grpc.per_rpc_retry_buffer_size", MAX_MESSAGE_BYTES),
            ("grpc.dns_min_time_between_resolutions_ms", 1000),
            ("grpc.initial_reconnect_backoff_ms", 200),
            ("grpc.max_reconnect_backoff_ms", 2000),
            ("grpc.keepalive_time_ms", KEEPALIVE_MS),
            ("grpc.http2.max_pings_without_data", 0),
            ("grpc.enable_http_proxy", 0),
        ]
        if identity := load_identity(settings):
            if expected := settings.section("tls", TlsSettings).server_name or (len(hosts) > 1 and hosts[0]):
                options.append(("grpc.ssl_target_name_override", expected))
            self._channel = grpc.secure_channel(target, grpc.ssl_channel_credentials(*identity), options)
        elif all(map(is_loopback, hosts)):
            self._channel = grpc.insecure_channel(target, options)
        else:
            raise RefusedError(f"calling {endpoint} needs mutual TLS: set `folder` under [tls] to your certificate's")

    def close(self) -> None:
        self._channel.close()

    def unary_unary(self, *method: Any, **codecs: Any) -> Callable[..., Any]:
        send = self._channel.unary_unary(*method, **codecs)

        def call(request: Any, timeout: float | None = None, **options: Any) -> Any:
            try:
                return send(request, timeout=timeout or self._deadlines.call_seconds, **options)
            except grpc.RpcError as error:
                raise from_rpc_error(error, self._server) from None

        return call

    def unary_stream(self, *method: Any, **codecs: Any) -> Callable[..., Any]:
        return self._streaming(self._channel.unary_stream(*method, **codecs), uploads=False)

    def stream_stream(self, *method: Any, **codecs: Any) -> Callable[..., Any]:
        return self._streaming(self._channel.stream_stream(*method, **codecs), uploads=True)

    def stream_unary(self, *method: Any, **codecs: Any) -> Callable[..., Any]:
        call = self.stream_stream(*method, **codecs)  # the two are the same on the wire

        def only(*arguments: Any, **options: Any) -> Any:
            [response] = call(*arguments, **options)
            return response

        return only

    def _streaming(self, send: Any, uploads: bool) -> Callable[..., Iterator[Any]]:
        def call(request: Any, timeout: float | None = None, **options: Any) -> Iterator[Any]:
            upload = _Upload(request)
            responses = send(
                upload.messages() if uploads else request, timeout=timeout or self._deadlines.stream_seconds, **options
            )
            upload.call.put(responses)
            try:
                yield from responses
            except grpc.RpcError as error:
                raise upload.error or from_rpc_error(error, self._server) from None
            finally:
                responses.cancel()

        return call


class _Upload:
    """gRPC reads requests on a thread of its own. If making them fails, this cancels the call and keeps the error."""

    def __init__(self, requests: Iterable[Any]) -> None:
        self._requests = requests
        self.call: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.error: BaseException | None = None

    def messages(self) -> Iterator[Any]:
        try:
            yield from self._requests
        except GeneratorExit:
            raise
        except BaseException as error:
            self.error = error
            self.call.get().cancel()


def _target(endpoint: str) -> tuple[str, list[str]]:
    """A name is looked up in DNS, and calls go round all its addresses; a list must be of IPv4 addresses."""
    addresses = [address.strip() for address in endpoint.removeprefix("dns:///").split(",")]
    hosts = [found[1] for address in addresses if (found := _ENDPOINT.fullmatch(address)) and int(found[2]) < 65536]
    if len(hosts) != len(addresses) or (len(hosts) > 1 and not all(re.fullmatch(r"[\d.]+", host) for host in hosts)):
        raise BadInputError(f"the endpoint {endpoint!r} is not HOST:PORT, or IPv4 addresses with ports and commas")
    return ("dns:///" if len(hosts) == 1 else "ipv4:") + ",".join(addresses), hosts


def _service_config(services: Iterable[Any]) -> str:
    """A full queue did no work, so any call may be tried again; after a lost server, only those that are safe twice."""
    methods = []
    for service in services:
        for method in service.methods:
            repeatable = (
                method.GetOptions().idempotency_level != MethodOptions.IDEMPOTENCY_UNKNOWN
                or "request_id" in method.input_type.fields_by_name
            )
            retries = {
                "maxAttempts": 5,
                "initialBackoff": "0.1s",
                "maxBackoff": "2s",
                "backoffMultiplier": 2.5,
                "retryableStatusCodes": ["RESOURCE_EXHAUSTED", *(["UNAVAILABLE"] if repeatable else [])],
            }
            methods.append({"name": [{"service": service.full_name, "method": method.name}], "retryPolicy": retries})
    return json.dumps({"loadBalancingConfig": [{"round_robin": {}}], "methodConfig": methods})
