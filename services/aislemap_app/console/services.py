"""The services that the console asks, each opened at its first use and then kept."""

from functools import cached_property

from aislemap.ports.crawler import Crawler
from aislemap.ports.profile import Audiences, Profiles
from aislemap.ports.recommender import Recommender
from aislemap.ports.taxonomy import TaxonomyService
from aislemap.settings import Settings
from aislemap_app.wiring.crawler import open_crawler
from aislemap_app.wiring.profile import embedded_profile, open_audiences, open_profiles
from aislemap_app.wiring.recommender import open_recommender
from aislemap_app.wiring.taxonomy import open_taxonomy


class Services:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings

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
