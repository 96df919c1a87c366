"""The services that the console asks, each opened at its first use and then kept."""

import threading
from functools import cached_property

from aislemap.ports.crawler import Crawler
from aislemap.ports.profile import Audiences, Profiles
from aislemap.ports.recommender import Recommender, Rule, RuleOptions
from aislemap.ports.taxonomy import TaxonomyService
from aislemap.privacy.sensitive import Sensitivity
from aislemap.settings import Settings
from aislemap_app.wiring.crawler import open_crawler
from aislemap_app.wiring.profile import embedded_profile, open_audiences, open_profiles
from aislemap_app.wiring.recommender import open_recommender
from aislemap_app.wiring.taxonomy import open_taxonomy


class Services:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._mining = threading.Lock()
        self._mined: tuple[object, list[Rule]] = (None, [])

    def rules(self, options: RuleOptions) -> list[Rule]:
        """Mining reads the events, so its answer is kept until an event, a consent or a sensitive rule changes."""
        with self._mining:
            state = options, self.profiles.revision(), Sensitivity(self.settings).fingerprint
            if self._mined[0] != state:
                self._mined = state, self.recommender.rules(options)
            return self._mined[1]

    @cached_property
    def taxonomy(self) -> TaxonomyService:
        return open_taxonomy(self.settings)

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
