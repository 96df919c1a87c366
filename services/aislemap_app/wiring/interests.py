"""Wires profiles and audiences to the taxonomy, the labeler, the store rules and the engines."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import TYPE_CHECKING

import polars as pl

from aislemap.errors import BadInputError
from aislemap.formats.hosts import covering_domain
from aislemap.ports.profile import Audiences, Profiles
from aislemap.ports.taxonomy import Label, Taxonomy
from aislemap.settings import Settings
from aislemap_app.engines.engine import ENGINES, Engine
from aislemap_app.wiring.engines import open_engine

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
        from profile_svc.population import Population

        return Population(self._settings, self._standard_labels, self._open_engine)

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

    def _standard_labels(self) -> list[Label]:
        return self._taxonomy.labels()

    def _find_items(self, urls: Sequence[str]) -> list[tuple[str, str] | None]:
        found = self._extractor.extract(urls).select("store", "item_ids").iter_rows()
        stores = {domain: name for name, store in self._stores.all().items() for domain in store.domains}
        places = [
            (store or stores.get(covering_domain(url, stores)), item_ids)
            for url, (store, item_ids) in zip(urls, found, strict=True)
        ]
        return [(store, item_ids[0] if len(item_ids) == 1 else "") if store else None for store, item_ids in places]

    def _open_engine(self, name: str) -> AbstractContextManager[Engine]:
        if name not in ENGINES:
            raise BadInputError(f"the engine is one of {', '.join(ENGINES)}")
        return open_engine(self._settings, name)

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
