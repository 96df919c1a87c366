"""Wires the sensitive rules to the labeler, beside which they are served."""

from functools import partial

from aislemap.ports.sensitive import SensitiveRules
from aislemap.settings import Settings


def open_sensitive_rules(settings: Settings) -> SensitiveRules:
    if settings.endpoint("labeler"):
        from aislemap.client.sensitive import SensitiveClient

        return SensitiveClient(settings)
    return embedded_sensitive_rules(settings)


def embedded_sensitive_rules(settings: Settings) -> SensitiveRules:
    from aislemap.privacy.audit import AuditLog
    from aislemap.privacy.sensitive import Sensitivity, current_sensitivity
    from aislemap.privacy.sensitive_state import StoredSensitivity
    from aislemap.storage.database import open_database
    from aislemap_app.wiring.labeler import embedded_labeler
    from aislemap_app.wiring.sites import open_sites
    from aislemap_app.wiring.stored_events import follow_catalog
    from aislemap_app.workflows.sensitive import EmbeddedSensitiveRules, SensitivePorts

    labeler = embedded_labeler(settings)
    ports = SensitivePorts(
        stored=StoredSensitivity(settings),
        audit=AuditLog(settings),
        database=open_database(settings),
        current_rules=partial(current_sensitivity, settings),
        rules_from=partial(Sensitivity, settings),
        labeler=labeler,
        sites=partial(open_sites, settings),
        follow_catalog=partial(follow_catalog, settings, labeler),
    )
    return EmbeddedSensitiveRules(ports)


def servicer(settings: Settings) -> object:
    from aislemap_app.wiring.sensitive_server import SensitiveServer

    return SensitiveServer(embedded_sensitive_rules(settings))
