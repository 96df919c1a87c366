"""Builds the stages of a labelling run from a worker's own settings, on whichever engine it runs."""

import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TYPE_CHECKING

from msgspec.structs import replace

from aislemap.errors import BadInputError, StateError
from aislemap.ports.extractor import FIXED, LabelOptions
from aislemap.ports.stores import Store
from aislemap.privacy.consent_check import Consent, load_consent, read_consent
from aislemap.privacy.pseudonyms import Pseudonyms, load_pseudonyms
from aislemap.privacy.sensitive import Sensitivity, current_sensitivity
from aislemap.settings import Settings
from aislemap.storage import filesystem
from aislemap_app.wiring.extractor import embedded_stores
from aislemap_app.wiring.labeler import open_labeler
from aislemap_app.workflows.label.run import Started
from extractor_svc.extractor import Extractor
from extractor_svc.layouts import Layout
from extractor_svc.pipeline import Labelling, Terms
from extractor_svc.pseudonym_cache import PseudonymCache
from extractor_svc.reading.head_start import HeadStart
from extractor_svc.stages.environment import Environment

if TYPE_CHECKING:
    from extractor_svc.leases.holders import Holders
    from extractor_svc.visits import Visits

_LOCK = threading.Lock()
_of_own_runs: dict[object, Labelling] = {}
_of_last_run: dict[object, Labelling] = {}  # that another process drives


@contextmanager
def started_labelling(
    settings: Settings, options: LabelOptions, layout: Layout, run: str, head_start: HeadStart | None = None
) -> Iterator[Started]:
    """For the driver, which reads the consent source and publishes it to the workers while the logs are scanned."""
    pseudonyms, key = load_pseudonyms(settings), (settings.home, run)
    consent = read_consent(settings, options.consent, pseudonyms)
    terms = Terms(layout, replace(options, consent=LabelOptions().consent), consent.terms, pseudonyms.fingerprint)
    _of_own_runs[key] = _labelling(settings, terms, pseudonyms, consent, head_start)
    try:
        with ThreadPoolExecutor(1, "publish") as publisher:
            yield Started(_of_own_runs[key], publisher.submit(consent.publish).result)
    finally:
        del _of_own_runs[key]


def open_labelling(settings: Settings, terms: Terms, run: str) -> Labelling:
    """All of one run's shards in this process share the stages."""
    with _LOCK:
        key = settings.home, run
        if (known := _of_own_runs.get(key) or _of_last_run.get(key)) and known.terms == terms:
            return known
        pseudonyms = load_pseudonyms(settings)
        if pseudonyms.fingerprint != terms.key_fingerprint:
            raise StateError("this worker's pseudonym key is not the driver's")
        consent = load_consent(settings, terms.consent, pseudonyms)
        _of_last_run.clear()
        return _of_last_run.setdefault(key, _labelling(settings, terms, pseudonyms, consent))


def open_environment(
    settings: Settings,
    options: LabelOptions,
    timezone: str,
    pseudonyms: Pseudonyms,
    consent: Consent,
    further_stores: Iterable[Store] = (),
) -> Environment:
    """What the stages of logs and of imported events both need."""
    stores = {store.name: store for store in further_stores} | embedded_stores(settings).all()
    sensitivity = current_sensitivity(settings)
    sensitive = sensitivity.hosts_about([domain for store in stores.values() for domain in store.domains])
    return Environment(
        Extractor(stores, sensitive),
        open_labeler(settings),
        PseudonymCache(pseudonyms),
        sensitivity,
        consent,
        holders=open_holders(options, timezone),
        fixed_addresses=FIXED in options.leases,
        visits=_visits(settings, sensitivity) if options.sites else None,
    )


def open_holders(options: LabelOptions, timezone: str) -> "Future[Holders] | None":
    """The files are read while the first logs are."""
    if set(options.leases) <= {FIXED}:
        return None
    if FIXED in options.leases:
        raise BadInputError(f"--leases is either {FIXED} or files, not both")
    from extractor_svc.leases.files import read_leases

    if missing := [path for path in options.leases if not filesystem.location(path).exists()]:
        raise BadInputError(f"the lease file {missing[0]} does not exist")
    reader = ThreadPoolExecutor(1, "leases")
    holders = reader.submit(read_leases, options.leases, options.lease_seconds, timezone)
    reader.shutdown(wait=False)
    return holders


def _labelling(
    settings: Settings, terms: Terms, pseudonyms: Pseudonyms, consent: Consent, head_start: HeadStart | None = None
) -> Labelling:
    environment = open_environment(settings, terms.options, terms.layout.timezone, pseudonyms, consent)
    has_guests = terms.layout.columns.subscriber == terms.layout.columns.user
    return Labelling(terms, environment._replace(has_guests=has_guests, head_start=head_start))


def _visits(settings: Settings, sensitivity: Sensitivity) -> "Visits":
    from aislemap_app.wiring.sites import open_sites
    from extractor_svc.visits import Visits

    return Visits(open_sites(settings), sensitivity)
