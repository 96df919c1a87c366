"""Wires the recommender to the other services and the stored data, each opened only if a call needs it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from aislemap.ports.recommender import Recommender
from aislemap.settings import Settings

if TYPE_CHECKING:
    from aislemap.ports.labeler import Labeler
    from aislemap.ports.profile import Audiences, Profiles
    from aislemap.privacy.audit import AuditLog
    from aislemap.privacy.consent import ConsentLedger
    from aislemap.privacy.pseudonyms import Pseudonyms
    from aislemap.privacy.sensitive import Sensitivity
    from aislemap.rpc.jobs import Jobs
    from aislemap.storage.events import EventLog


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

    def events() -> EventLog:
        from aislemap.storage.events import EventLog

        return EventLog(settings)

    def ledger() -> ConsentLedger:
        from aislemap.privacy.ledger_copy import open_ledger

        return open_ledger(settings)

    def audit() -> AuditLog:
        from aislemap.privacy.audit import AuditLog

        return AuditLog(settings)

    def pseudonyms() -> Pseudonyms:
        from aislemap.privacy.pseudonyms import load_pseudonyms

        return load_pseudonyms(settings)

    def sensitivity() -> Sensitivity:
        from aislemap.privacy.sensitive import current_sensitivity

        return current_sensitivity(settings)

    neighbours = Neighbours(labeler, profiles, audiences, events, ledger, audit, pseudonyms, sensitivity)
    return EmbeddedRecommender(Sources(settings, neighbours))


def servicers(settings: Settings, jobs: Jobs) -> list[object]:
    from recommender_svc.server import RecommenderServer

    return [RecommenderServer(embedded_recommender(settings), jobs)]
