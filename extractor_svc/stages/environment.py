"""All that the stages of one run are handed."""

from concurrent.futures import Future
from typing import TYPE_CHECKING, NamedTuple

from aislemap.ports.labeler import Labeler
from aislemap.privacy.consent_check import Consent
from aislemap.privacy.sensitive import Sensitivity
from extractor_svc.extractor import Extractor
from extractor_svc.pseudonym_cache import PseudonymCache
from extractor_svc.reading.head_start import HeadStart

if TYPE_CHECKING:
    from extractor_svc.browsing import Browsing
    from extractor_svc.leases.holders import Holders
    from extractor_svc.visits import Visits


class Environment(NamedTuple):
    extractor: Extractor
    labeler: Labeler
    pseudonyms: PseudonymCache
    sensitivity: Sensitivity
    consent: Consent
    holders: "Future[Holders] | None" = None
    fixed_addresses: bool = False  # the operator states that they never change hands
    has_guests: bool = False  # a record may rightly name no one
    visits: "Visits | None" = None  # set if sites are labelled
    head_start: HeadStart | None = None
    browsing: "Browsing | None" = None  # then each shard has its own
