"""All that the stages of one run are handed."""

from concurrent.futures import Future
from typing import TYPE_CHECKING, NamedTuple

from aislemap.ports.labeler import Labeler
from aislemap.privacy.consent_check import Consent
from aislemap.privacy.sensitive import Sensitivity
from extractor_svc.extractor import Extractor
from extractor_svc.pseudonym_cache import PseudonymCache

if TYPE_CHECKING:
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
    own_site: bool = False  # the log is the site's own, so it also holds the request that follows a redirect
    visits: "Visits | None" = None  # set if sites are labelled
