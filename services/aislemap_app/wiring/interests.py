"""Wires profiles and audiences to the taxonomy, the labeler, the store rules and the engines."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

import polars as pl

from aislemap.formats.hosts import covering_domain
from aislemap.ports.profile import Audiences, Profiles
from aislemap.ports.taxonomy import Label, Taxonomy
from aislemap.settings import Settings

if TYPE_CHECKING:
    from aislemap.ports.extractor import UrlExtractor
    from aislemap.ports.labeler import Labeler
    from aislemap.ports.stores import StoreRules
    from profile_svc.audiences import EmbeddedAudiences
    from profile_svc.population import Population
    from profile_svc.profiles import EmbeddedProfiles


def open_profiles(settings: Settings) -> Profiles:
    if settings.endpoint("profile"):
        from aislemap.client.profile import ProfileClient

        return ProfileClient(settings)
    return EmbeddedInterests(settings).profiles


def open_audiences(settings: Settings) -> Audiences:
    if settings.endpoint("profile"):
        from aislemap.client.profile import AudienceClient

        return AudienceClient(settings)
    return EmbeddedInterests(settings).audiences


class EmbeddedInterests:
    """Each part is opened at its first use, since reading a profile needs no other service."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    @cached_property
    def population(self) -> "Population":
        from aislemap.privacy.audit import AuditLog
        from aislemap.privacy.ledger_copy import open_ledger
        from aislemap.privacy.pseudonyms import load_pseudonyms
        from aislemap_app.wiring.fold_work import open_fold_ports, run_on_engine
        from profile_svc.population import Population, PopulationPorts

        settings = self._settings
        ports = PopulationPorts(
            pseudonyms=load_pseudonyms(settings),
            fold=open_fold_ports(settings, self._more_labels),
            run_on_engine=partial(run_on_engine, settings),
            audit=AuditLog(settings),
            check_ledger=partial(open_ledger, settings),
        )
        return Population(settings, ports)

    @cached_property
    def profiles(self) -> "EmbeddedProfiles":
        from profile_svc.live import Collector
        from profile_svc.profiles import EmbeddedProfiles

        return EmbeddedProfiles(self.population, Collector(self.population, self._find_items, self.look_up))

    @cached_property
    def audiences(self) -> "EmbeddedAudiences":
        from profile_svc.audiences import EmbeddedAudiences

        return EmbeddedAudiences(self.population)

    @cached_property
    def labeler(self) -> "Labeler":
        from aislemap_app.wiring.labeler import open_labeler

        return open_labeler(self._settings)

    def look_up(self, store: str, item_ids: pl.Series) -> pl.DataFrame:
        return self.labeler.look_up(store, item_ids)

    def _more_labels(self) -> list[Label]:
        self.population.facts.fold()  # which takes in the labels of new events
        return self._taxonomy.labels()

    def _find_items(self, urls: Sequence[str]) -> list[tuple[str, str] | None]:
        found = self._extractor.extract(urls).select("store", "item_ids").iter_rows()
        stores = {domain: name for name, store in self._stores.all().items() for domain in store.domains}
        places = [
            (store or stores.get(covering_domain(url, stores)), item_ids)
            for url, (store, item_ids) in zip(urls, found, strict=True)
        ]
        return [(store, item_ids[0] if len(item_ids) == 1 else "") if store else None for store, item_ids in places]

    @cached_property
    def _taxonomy(self) -> Taxonomy:
        from aislemap_app.wiring.taxonomy import open_taxonomy

        return open_taxonomy(self._settings)

    @cached_property
    def _extractor(self) -> "UrlExtractor":
        from aislemap_app.wiring.extractor import open_extractor

        return open_extractor(self._settings)

    @cached_property
    def _stores(self) -> "StoreRules":
        from aislemap_app.wiring.extractor import open_stores

        return open_stores(self._settings)
