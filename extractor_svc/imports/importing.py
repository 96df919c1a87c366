"""Makes imported actions into the records that the stages take."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import polars as pl

from aislemap.errors import BadInputError, LimitError
from aislemap.privacy.identifiers import canonical_ids
from extractor_svc.extractor import NO_STORE
from extractor_svc.hosts import NO_HOST
from extractor_svc.imports.actions import ACTION_SCHEMA, PAGE
from extractor_svc.imports.answers import Answers
from extractor_svc.imports.stages import IMPORT_STAGES
from extractor_svc.leases.holders import are_addresses
from extractor_svc.pipeline import Labelled, run_stages
from extractor_svc.reading.urls import read_urls
from extractor_svc.stages.environment import Environment

MAX_STORES = 1000

Source = Callable[[], Iterable[pl.DataFrame]]
"""Reads one file's actions, as often as it is called."""


class Survey(NamedTuple):
    """What must be known of all the files before any event is judged."""

    answers: Answers
    stores: list[str]  # as the files spell them
    names_viewed_items: bool  # then a page view would count the same view again


def survey(sources: Sequence[Source]) -> Survey:
    answers, stores, names_viewed_items = [ACTION_SCHEMA.to_frame()], set[str](), False
    for actions in (actions for source in sources for actions in source()):
        answers.append(_with_canonical_ids(actions.drop_nulls("answer")))
        stores.update(actions["store"].drop_nulls().unique())
        names_viewed_items |= not actions.filter(kind="view").drop_nulls("item_id").is_empty()
        if len(stores) > MAX_STORES:
            raise LimitError(f"the column `store` holds over {MAX_STORES:,} names: is it the right one?")
    return Survey(Answers(pl.concat(answers)), sorted(stores), names_viewed_items)


class Importing(NamedTuple):
    environment: Environment
    survey: Survey
    store_names: Mapping[str, str]  # by the files' spelling
    stated_store: str | None  # of every event that names none
    suppressed: pl.Series  # pseudonyms

    def label(self, actions: pl.DataFrame) -> Labelled:
        return run_stages(IMPORT_STAGES, self._records(_with_canonical_ids(actions)), self.environment)

    def _records(self, actions: pl.DataFrame) -> pl.DataFrame:
        extractor = self.environment.extractor
        read = read_urls(actions["url"], extractor.hosts, keep_all=True)
        urls = pl.repeat("", actions.height, eager=True).scatter(read["row"], read["url"])
        codes = pl.repeat(NO_HOST, actions.height, dtype=pl.Int64, eager=True).scatter(read["row"], read["code"])
        hosting = pl.Series([*extractor.store_names, None]).gather(extractor.store_of_code[codes.to_numpy()])
        # With one store in the catalogue, an item's ID counts on any host, such as that of a checkout.
        in_catalogue = self.environment.labeler.stores()
        otherwise = pl.when(pl.col("item_id").is_not_null() | (urls == "") | urls.str.starts_with("/"))
        store = pl.coalesce(
            pl.col("store").replace(self.store_names),
            pl.lit(self.stated_store),
            hosting,
            otherwise.then(pl.lit(in_catalogue[0] if len(in_catalogue) == 1 else None)),
        )
        numbers = {name: number for number, name in enumerate(extractor.store_names)}
        page_kind = pl.lit(None if self.survey.names_viewed_items else "view")
        records = actions.drop("device", "answer").with_columns(
            pl.col("subscriber", "agent").fill_null(""),
            url=urls,
            code=codes,
            is_address=are_addresses(actions["subscriber"]).fill_null(False),
            kind=pl.when(pl.col("kind") == PAGE).then(page_kind).otherwise("kind"),
            store=store,
            store_number=store.replace_strict(numbers, default=NO_STORE, return_dtype=pl.Int16),
            declined=actions["declined"].fill_null(False)
            | self.survey.answers.against(actions)
            | self._on_suppressed_device(actions),
        )
        if (records["store"].is_null() & records["item_id"].is_not_null()).any():
            raise BadInputError("some events name an item but no store that is known: say whose they are with --store")
        return records

    def _on_suppressed_device(self, actions: pl.DataFrame) -> pl.Series:
        if self.suppressed.is_empty():
            return pl.repeat(False, actions.height, eager=True)
        devices = actions["device"].drop_nulls().unique()
        suppressed = devices.filter(self.environment.pseudonyms.of(devices).is_in(self.suppressed.implode()))
        return actions["device"].is_in(suppressed.implode()).fill_null(False)


def _with_canonical_ids(actions: pl.DataFrame) -> pl.DataFrame:
    return actions.with_columns(canonical_ids(actions["subscriber"]), canonical_ids(actions["device"]))
