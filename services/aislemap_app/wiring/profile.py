"""Wires the profile service: profiles and audiences, and above them and the recommender, privacy."""

from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from aislemap.ports.privacy import Privacy
from aislemap.ports.profile import Audiences, Profiles
from aislemap.settings import Settings
from aislemap_app.wiring.interests import EmbeddedInterests, open_audiences, open_profiles

if TYPE_CHECKING:
    from aislemap.ports.recommender import Recommender
    from aislemap.rpc.jobs import Jobs

__all__ = ["ProfileServices", "embedded_profile", "open_audiences", "open_privacy", "open_profiles", "servicers"]


class ProfileServices(NamedTuple):
    profiles: Profiles
    audiences: Audiences
    privacy: Privacy


def open_privacy(settings: Settings) -> Privacy:
    if settings.endpoint("profile"):
        from aislemap.client.privacy import PrivacyClient

        return PrivacyClient(settings)
    return embedded_profile(settings).privacy


def embedded_profile(settings: Settings) -> ProfileServices:
    from profile_svc.privacy import EmbeddedPrivacy, Others

    @cache
    def recommender() -> "Recommender":
        from aislemap_app.wiring.recommender import open_recommender

        return open_recommender(settings)

    interests = EmbeddedInterests(settings)
    others = Others(
        look_up=interests.look_up,
        rejudge=lambda: interests.labeler.rejudge(),
        purge_models=lambda before: recommender().purge(before),
        held_by_models=lambda subscriber: recommender().held_about(subscriber),
    )
    privacy = EmbeddedPrivacy(interests.population, interests.profiles, others)
    return ProfileServices(interests.profiles, interests.audiences, privacy)


def servicers(settings: Settings, jobs: "Jobs") -> list[object]:
    from profile_svc.privacy_server import PrivacyServer
    from profile_svc.server import AudienceServer, ProfileServer

    profiles, audiences, privacy = embedded_profile(settings)
    return [ProfileServer(profiles, jobs), AudienceServer(audiences), PrivacyServer(privacy, jobs)]
