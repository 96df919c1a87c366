"""One object for all the services."""

import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import msgspec

from aislemap.errors import BadInputError
from aislemap.settings import SERVICES, Endpoints, Settings

if TYPE_CHECKING:
    from aislemap.client.crawler import CrawlerClient
    from aislemap.client.event_import import EventImportClient
    from aislemap.client.extractor import ExtractorClient, RunsClient
    from aislemap.client.jobs import JobsClient
    from aislemap.client.labeler import LabelerClient
    from aislemap.client.privacy import PrivacyClient
    from aislemap.client.profile import AudienceClient, ProfileClient
    from aislemap.client.recommender import RecommenderClient
    from aislemap.client.sensitive import SensitiveClient
    from aislemap.client.sites import SitesClient
    from aislemap.client.status import StatusClient
    from aislemap.client.stores import StoresClient
    from aislemap.client.taxonomy import TaxonomyClient


class Client:
    """Each service's client is loaded at its first use. Threads may share it; forked processes may not."""

    def __init__(self, endpoint: str = "", *, tls: str | Path = "", **endpoints: str) -> None:
        """`endpoint` is a server of all services; `labeler="HOST:PORT"` and the like name one service's.

        `tls` is the folder of ca.crt, tls.crt and tls.key. What is not given comes from aislemap's settings.
        """
        names = [field.name for field in msgspec.structs.fields(Endpoints)]
        if unknown := endpoints.keys() - set(names):
            raise BadInputError(f"there is no service {', '.join(sorted(unknown))}: they are {', '.join(names)}")
        given = {f"endpoints_{name}": endpoints.get(name, endpoint) for name in names} | {"tls_folder": str(tls)}
        variables = {f"AISLEMAP_{name.upper()}": value for name, value in given.items() if value}
        self._settings = Settings(environment={**os.environ, **variables})

    @cached_property
    def extractor(self) -> "ExtractorClient":
        from aislemap.client.extractor import ExtractorClient

        return ExtractorClient(self._settings)

    @cached_property
    def runs(self) -> "RunsClient":
        from aislemap.client.extractor import RunsClient

        return RunsClient(self._settings)

    @cached_property
    def stores(self) -> "StoresClient":
        from aislemap.client.stores import StoresClient

        return StoresClient(self._settings)

    @cached_property
    def event_import(self) -> "EventImportClient":
        from aislemap.client.event_import import EventImportClient

        return EventImportClient(self._settings)

    @cached_property
    def labeler(self) -> "LabelerClient":
        from aislemap.client.labeler import LabelerClient

        return LabelerClient(self._settings)

    @cached_property
    def sensitive(self) -> "SensitiveClient":
        from aislemap.client.sensitive import SensitiveClient

        return SensitiveClient(self._settings)

    @cached_property
    def taxonomy(self) -> "TaxonomyClient":
        from aislemap.client.taxonomy import TaxonomyClient

        return TaxonomyClient(self._settings)

    @cached_property
    def sites(self) -> "SitesClient":
        from aislemap.client.sites import SitesClient

        return SitesClient(self._settings)

    @cached_property
    def crawler(self) -> "CrawlerClient":
        from aislemap.client.crawler import CrawlerClient

        return CrawlerClient(self._settings)

    @cached_property
    def profiles(self) -> "ProfileClient":
        from aislemap.client.profile import ProfileClient

        return ProfileClient(self._settings)

    @cached_property
    def audiences(self) -> "AudienceClient":
        from aislemap.client.profile import AudienceClient

        return AudienceClient(self._settings)

    @cached_property
    def privacy(self) -> "PrivacyClient":
        from aislemap.client.privacy import PrivacyClient

        return PrivacyClient(self._settings)

    @cached_property
    def recommender(self) -> "RecommenderClient":
        from aislemap.client.recommender import RecommenderClient

        return RecommenderClient(self._settings)

    @cached_property
    def jobs(self) -> "JobsClient":
        from aislemap.client.jobs import JobsClient

        return JobsClient(self._settings, self._any_service())

    @cached_property
    def status(self) -> "StatusClient":
        from aislemap.client.status import StatusClient

        return StatusClient(self._settings, self._any_service())

    def _any_service(self) -> str:
        """The first with an endpoint, but for the crawler, which may have a database of its own."""
        return next(filter(self._settings.endpoint, sorted(SERVICES, key="crawler".__eq__)), "all")

    def close(self) -> None:
        for name in [name for name in vars(self) if not name.startswith("_")]:
            vars(self).pop(name).close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
