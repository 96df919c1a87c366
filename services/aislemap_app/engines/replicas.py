"""Finds the extractor's replicas in Kubernetes, and scales them for the length of a run."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from msgspec import Meta

from aislemap.errors import AislemapError, BadInputError, NotFoundError, RefusedError, UnavailableError
from aislemap.settings import Section, Settings

_CALL_SECONDS = 30
_POLL_SECONDS = 0.5

log = logging.getLogger(__name__)


class KubernetesSettings(Section, frozen=True):
    """`[kubernetes]`: the extractor's Deployment. With none named, the driver leaves Kubernetes alone."""

    deployment: str = ""
    namespace: str = "aislemap"
    replicas: Annotated[int, Meta(ge=1, le=10_000)] = 3
    # Stated, not remembered: a driver that replaces a killed one finds the Deployment already scaled up.
    idle_replicas: Annotated[int, Meta(ge=0, le=10_000)] = 2
    wait_seconds: Annotated[float, Meta(ge=0)] = 180


@contextmanager
def scaled_extractors(settings: Settings) -> Iterator[int]:
    """Gives the number of ready replicas, or 0 if no Deployment is named. Some may still be starting."""
    section = settings.section("kubernetes", KubernetesSettings)
    if not section.deployment:
        yield 0
        return
    deployment = _Deployment(section.deployment, section.namespace)
    deployment.scale(section.replicas)
    try:
        yield deployment.await_ready(section.replicas, section.wait_seconds)
    finally:
        try:
            deployment.scale(section.idle_replicas)
        except AislemapError as error:  # the run's own outcome matters more
            log.warning("the extractors stay scaled up: %s", error)


class _Deployment:
    def __init__(self, name: str, namespace: str) -> None:
        from kubernetes import client, config

        self._name, self._namespace = name, namespace
        configuration = client.Configuration()
        try:
            try:
                config.load_incluster_config(client_configuration=configuration)  # type: ignore[no-untyped-call]
            except config.ConfigException:
                config.load_kube_config(client_configuration=configuration)  # type: ignore[no-untyped-call]
        except config.ConfigException as error:
            raise BadInputError(f"cannot scale {self}: this is no pod, and kubectl has no usable context") from error
        self._api = client.AppsV1Api(client.ApiClient(configuration))

    def scale(self, replicas: int) -> None:
        with self._calling():
            self._api.patch_namespaced_deployment_scale(
                self._name, self._namespace, {"spec": {"replicas": replicas}}, _request_timeout=_CALL_SECONDS
            )

    def await_ready(self, wanted: int, seconds: float) -> int:
        """Waits for all, but starts with fewer rather than fail: the cluster may have no room for the rest."""
        give_up = time.monotonic() + seconds
        while (ready := self._ready()) < wanted and time.monotonic() < give_up:
            time.sleep(_POLL_SECONDS)
        if not ready:
            raise UnavailableError(f"{self} has no ready replica after {seconds:g} s: see `kubectl describe pods`")
        if ready < wanted:
            log.warning("starting with %d of %d extractors", ready, wanted)
        return ready

    def __str__(self) -> str:
        return f"the Deployment {self._namespace}/{self._name}"

    def _ready(self) -> int:
        with self._calling():
            found = self._api.read_namespaced_deployment(self._name, self._namespace, _request_timeout=_CALL_SECONDS)
        return (found.status and found.status.ready_replicas) or 0

    @contextmanager
    def _calling(self) -> Iterator[None]:
        from kubernetes.client import ApiException
        from urllib3.exceptions import HTTPError

        try:
            yield
        except ApiException as error:
            if error.status == 404:
                raise NotFoundError(f"{self} does not exist") from error
            if error.status in (401, 403):
                raise RefusedError(f"Kubernetes does not let this account read and scale {self}") from error
            raise UnavailableError(f"Kubernetes did not answer for {self}: {error.reason}") from error
        except HTTPError as error:
            raise UnavailableError(f"Kubernetes did not answer for {self}: {error}") from error
