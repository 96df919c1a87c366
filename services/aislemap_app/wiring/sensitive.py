"""Wires the sensitive rules to the labeler, beside which they are served."""

from aislemap.ports.sensitive import SensitiveRules
from aislemap.settings import Settings


def open_sensitive_rules(settings: Settings) -> SensitiveRules:
    if settings.endpoint("labeler"):
        from aislemap.client.sensitive import SensitiveClient

        return SensitiveClient(settings)
    return embedded_sensitive_rules(settings)


def embedded_sensitive_rules(settings: Settings) -> SensitiveRules:
    from aislemap_app.wiring.labeler import embedded_labeler
    from aislemap_app.wiring.sites import open_sites
    from aislemap_app.wiring.stored_events import follow_catalog
    from aislemap_app.workflows.sensitive import EmbeddedSensitiveRules

    labeler = embedded_labeler(settings)
    return EmbeddedSensitiveRules(
        settings, labeler, lambda: open_sites(settings), lambda: follow_catalog(settings, labeler)
    )


def servicer(settings: Settings) -> object:
    from aislemap_app.wiring.sensitive_server import SensitiveServer

    return SensitiveServer(embedded_sensitive_rules(settings))
