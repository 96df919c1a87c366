"""Wires profiles, audiences and privacy to the taxonomy, the labeler, the store rules, the engines and the models."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import polars as pl

from aislemap.errors import BadInputError
from aislemap.ports.privacy import Privacy
from aislemap.ports.profile import Audiences, Profiles
from aislemap.ports.taxonomy import Label, Taxonomy
from aislemap.settings import Settings
from aislemap_app.engines.engine import ENGINES, Engine, open_engine

if TYPE_CHECKING:
    from aislemap.ports.labeler import Labeler
    from aislemap.ports.recommender import Recommender
    from aislemap.rpc.jobs import Jobs
    from extractor_svc.extractor import Extractor


class ProfileServices(NamedTuple):
    profiles: Profiles
    audiences: Audiences
    privacy: Privacy


def open_profiles(settings: Settings) -> Profiles:
    if settings.endpoint("profile"):
        from aislemap.client.profile import ProfileClient

        return ProfileClient(settings)
    return embedded_profile(settings).profiles


def open_audiences(settings: Settings) -> Audiences:
    if settings.endpoint("profile"):
        from aislemap.client.profile import AudienceClient

        return AudienceClient(settings)
    return embedded_profile(settings).audiences


def open_privacy(settings: Settings) -> Privacy:
    if settings.endpoint("profile"):
        from aislemap.client.privacy import PrivacyClient

        return PrivacyClient(settings)
    return embedded_profile(settings).privacy


def embedded_profile(settings: Settings) -> ProfileServices:
    from profile_svc.audiences import EmbeddedAudiences
    from profile_svc.live import Collector
    from profile_svc.population import Population
    from profile_svc.privacy import EmbeddedPrivacy, Others
    from profile_svc.profiles import EmbeddedProfiles

    others = _Neighbours(settings)
    population = Population(settings, others.standard_labels, others.open_engine)
    profiles = EmbeddedProfiles(population, Collector(population, others.find_items, others.look_up))
    duties = Others(others.look_up, others.rejudge, others.purge_models, others.held_about)
    privacy = EmbeddedPrivacy(population, profiles, duties)
    return ProfileServices(profiles, EmbeddedAudiences(population), privacy)


def servicers(settings: Settings, jobs: "Jobs") -> list[object]:
    from profile_svc.privacy_server import PrivacyServer
    from profile_svc.server import AudienceServer, ProfileServer

    profiles, audiences, privacy = embedded_profile(settings)
    return [ProfileServer(profiles, jobs), AudienceServer(audiences), PrivacyServer(privacy, jobs)]


class _Neighbours:
    """Each is opened at its first use, since reading a profile needs none of them."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def standard_labels(self) -> list[Label]:
        return self._taxonomy.labels()

    def look_up(self, store: str, item_ids: pl.Series) -> pl.DataFrame:
        return self._labeler.look_up(store, item_ids)

    def rejudge(self) -> int:
        return 0

    def find_items(self, urls: Sequence[str]) -> list[tuple[str, str] | None]:
        found = self._extractor.extract(urls).select("store", "item_ids").iter_rows()
        return [(store, item_ids[0]) if len(item_ids) == 1 else None for store, item_ids in found]

    def open_engine(self, name: str) -> AbstractContextManager[Engine]:
        if name not in ENGINES:
            raise BadInputError(f"the engine is one of {', '.join(ENGINES)}")
        return open_engine(self._settings, name)

    def purge_models(self, before: datetime) -> int:
        return self._recommender.purge(before)

    def held_about(self, subscriber: str) -> object:
        return self._recommender.held_about(subscriber)

    @cached_property
    def _taxonomy(self) -> Taxonomy:
        from aislemap_app.wiring.taxonomy import open_taxonomy

        return open_taxonomy(self._settings)

    @cached_property
    def _labeler(self) -> "Labeler":
        from aislemap_app.wiring.labeler import open_labeler

        return open_labeler(self._settings)

    @cached_property
    def _recommender(self) -> "Recommender":
        from aislemap_app.wiring.recommender import open_recommender

        return open_recommender(self._settings)

    @cached_property
    def _extractor(self) -> "Extractor":
        from aislemap_app.wiring.extractor import embedded_extractor

        return embedded_extractor(self._settings)
