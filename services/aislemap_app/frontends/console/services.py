"""The services that the console asks, each opened at its first use and then kept."""

import threading
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

from aislemap.ports.crawler import Crawler
from aislemap.ports.profile import Audiences, Overview, Profiles
from aislemap.ports.recommender import Recommender
from aislemap.ports.sites import Sites
from aislemap.ports.taxonomy import TaxonomyService
from aislemap.privacy.audit import ACTOR
from aislemap.settings import Settings
from aislemap_app.wiring.crawler import open_crawler
from aislemap_app.wiring.profile import embedded_profile, open_audiences, open_profiles
from aislemap_app.wiring.recommender import open_recommender
from aislemap_app.wiring.runs import EmbeddedRuns, RemoteRuns, open_runs
from aislemap_app.wiring.sites import open_sites
from aislemap_app.wiring.taxonomy import open_taxonomy

T = TypeVar("T")


class Services:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._making: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._kept: dict[str, tuple[str, Any]] = {}

    def kept(self, name: str, now: Overview, make: Callable[[], T]) -> T:
        """For answers that read all events: each is kept until an event, a consent or a sensitive rule changes."""
        with self._making[name]:
            if name not in self._kept or self._kept[name][0] != now.history:
                self._kept[name] = now.history, make()
            answer: T = self._kept[name][1]
            return answer

    def audit(self, action: str, **details: object) -> None:
        self.profiles.audit_console(action, ACTOR.get(), {name: str(value) for name, value in details.items()})

    @cached_property
    def runs(self) -> EmbeddedRuns | RemoteRuns:
        return open_runs(self.settings)

    @cached_property
    def taxonomy(self) -> TaxonomyService:
        return open_taxonomy(self.settings)

    @cached_property
    def sites(self) -> Sites:
        return open_sites(self.settings)

    @cached_property
    def recommender(self) -> Recommender:
        return open_recommender(self.settings)

    @cached_property
    def crawler(self) -> Crawler:
        return open_crawler(self.settings)

    @property
    def profiles(self) -> Profiles:
        return self._profile[0]

    @property
    def audiences(self) -> Audiences:
        return self._profile[1]

    @cached_property
    def _profile(self) -> tuple[Profiles, Audiences]:
        if self.settings.endpoint("profile"):
            return open_profiles(self.settings), open_audiences(self.settings)
        return embedded_profile(self.settings)[:2]  # over one copy of the population
