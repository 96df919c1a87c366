"""What site categorisation needs of the rest of aislemap."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from aislemap.ports.crawler import FrontPages
from aislemap.ports.taxonomy import PathLabel, TaxonomyService
from aislemap.privacy.sensitive import Sensitivity

if TYPE_CHECKING:
    from taxonomy_svc.sites.model import Floats


class Vectors(Protocol):
    def embed(self, texts: Sequence[str]) -> "Floats": ...

    def embed_names(self, names: Sequence[str]) -> "Floats": ...


class SiteNeighbours(NamedTuple):
    taxonomy: TaxonomyService
    vectors: Vectors
    crawler: Callable[[], FrontPages]
    sensitivity: Callable[[], Sensitivity]
    relabel_visits: Callable[[list[PathLabel]], None]
