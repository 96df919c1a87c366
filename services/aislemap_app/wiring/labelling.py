"""Builds the stages of a labelling run from a worker's own settings, on whichever engine it runs."""

import threading

import polars as pl

from aislemap.errors import StateError
from aislemap.ports.extractor import LabelOptions
from aislemap.privacy.consent import ConsentLedger
from aislemap.privacy.pseudonyms import load_pseudonyms
from aislemap.privacy.sensitive import Sensitivity
from aislemap.settings import Settings
from aislemap_app.wiring.labeler import open_labeler
from extractor_svc.consent_list import consent_digest, load_consent
from extractor_svc.extractor import Extractor
from extractor_svc.labelling import Labelling
from extractor_svc.rules import load_stores

_LOCK = threading.Lock()
_of_last_run: dict[object, Labelling] = {}


def open_labelling(settings: Settings, options: LabelOptions, run: str) -> Labelling:
    """All of one run's shards in this process share the stages."""
    key = (settings.home, run)
    with _LOCK:
        if key not in _of_last_run:
            _of_last_run.clear()
            _of_last_run[key] = _build(settings, options)
        return _of_last_run[key]


def _build(settings: Settings, options: LabelOptions) -> Labelling:
    consenting = load_consent(options.consent.path, consent_digest(options.consent.path))
    sensitivity = Sensitivity(settings)
    site_labels = _site_labels(settings) if options.sites else None
    domains = None if site_labels is None else site_labels["domain"]
    return Labelling(
        Extractor(load_stores(settings), sensitivity.hosts, domains),
        open_labeler(settings),
        load_pseudonyms(settings),
        sensitivity,
        consenting,
        ConsentLedger(settings).entries(),
        site_labels,
    )


def _site_labels(settings: Settings) -> pl.DataFrame:
    from aislemap_app.wiring.sites import open_sites

    labels = open_sites(settings).site_labels()
    if labels.is_empty():
        raise StateError("no site has a category yet: run `aislemap sites import` or `sites classify --save` first")
    return labels
