"""Wires the shard function to a worker's own settings, on whichever engine it runs."""

import threading

import polars as pl

from aislemap.errors import StateError
from aislemap.privacy.consent import ConsentLedger
from aislemap.privacy.pseudonyms import load_pseudonyms
from aislemap.privacy.sensitive import Sensitivity
from aislemap.progress import Progress
from aislemap.settings import Settings
from aislemap.storage.filesystem import data_root
from aislemap_app.wiring.labeler import open_labeler
from extractor_svc.consent_list import load_consent
from extractor_svc.extractor import Extractor
from extractor_svc.labelling import Labelling
from extractor_svc.rules import load_stores
from extractor_svc.shards import ShardResult, ShardTask, run_shard

_LOCK = threading.Lock()
_of_last_run: dict[object, Labelling] = {}


def label_shard(settings: Settings, task: ShardTask, progress: Progress) -> ShardResult:
    labelling = run_labelling(settings, task.run, task.consent, task.consent_digest, task.sites)
    if labelling.pseudonyms.fingerprint != task.key_fingerprint:
        raise StateError("this worker's pseudonym key is not the driver's")
    return run_shard(task, labelling, data_root(settings), progress)


def run_labelling(settings: Settings, run: str, consent: str, consent_digest: str, sites: bool) -> Labelling:
    """The stages that all of one run's shards in this process share."""
    key = (settings.home, run, consent_digest, sites)
    with _LOCK:
        if key not in _of_last_run:
            _of_last_run.clear()
            _of_last_run[key] = build_labelling(settings, consent, consent_digest, sites)
        return _of_last_run[key]


def build_labelling(settings: Settings, consent: str, consent_digest: str, sites: bool) -> Labelling:
    consenting = load_consent(consent, consent_digest)
    sensitivity = Sensitivity(settings)
    site_labels = _site_labels(settings) if sites else None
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
