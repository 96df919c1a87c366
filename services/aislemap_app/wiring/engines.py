"""Opens the engine that a command names."""

from collections.abc import Iterator
from contextlib import contextmanager

from aislemap.settings import Settings
from aislemap_app.engines.engine import Engine, LocalEngine


@contextmanager
def open_engine(settings: Settings, name: str = "", workers: int = 0) -> Iterator[Engine]:
    """By default the extractor replicas where their endpoint is set, and else this machine."""
    name = name or ("grpc" if settings.endpoint("extractor") else "local")
    if name == "grpc":
        from aislemap.client.extractor import ExtractorClient
        from aislemap_app.engines.remote import RemoteEngine, RemoteSettings
        from aislemap_app.engines.replicas import scaled_extractors

        settings = Settings(settings.home, settings.environment)  # a server hides its own endpoints from its services
        with scaled_extractors(settings) as ready, ExtractorClient(settings) as client:
            yield RemoteEngine(client, ready, workers, settings.section("remote", RemoteSettings).retry_seconds)
    elif name == "spark":
        from aislemap_app.engines.spark import spark_engine

        with spark_engine(settings, workers) as engine:
            yield engine
    else:
        yield LocalEngine(settings, workers)
