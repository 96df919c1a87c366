"""Wires the recommender to the labeler and the profile service, each opened only if a call needs it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from aislemap.ports.recommender import Recommender
from aislemap.settings import Settings

if TYPE_CHECKING:
    from aislemap.ports.labeler import Labeler
    from aislemap.ports.profile import Audiences, Profiles
    from aislemap.rpc.jobs import Jobs


def open_recommender(settings: Settings) -> Recommender:
    if settings.endpoint("recommender"):
        from aislemap.client.recommender import RecommenderClient

        return RecommenderClient(settings)
    return embedded_recommender(settings)


def embedded_recommender(settings: Settings) -> Recommender:
    from recommender_svc.embedded import EmbeddedRecommender
    from recommender_svc.sources import Neighbours, Sources

    def labeler() -> Labeler:
        from aislemap_app.wiring.labeler import open_labeler

        return open_labeler(settings)

    def profiles() -> Profiles:
        from aislemap_app.wiring.interests import open_profiles

        return open_profiles(settings)

    def audiences() -> Audiences:
        from aislemap_app.wiring.interests import open_audiences

        return open_audiences(settings)

    return EmbeddedRecommender(Sources(settings, Neighbours(labeler, profiles, audiences)))


def servicers(settings: Settings, jobs: Jobs) -> list[object]:
    from recommender_svc.server import RecommenderServer

    return [RecommenderServer(embedded_recommender(settings), jobs)]
