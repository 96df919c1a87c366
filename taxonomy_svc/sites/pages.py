"""Fetches the pages that were not saved, and hands all of them on in order, in batches."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import msgspec

from aislemap.errors import BadInputError
from aislemap.ports.crawler import FrontPages
from aislemap.ports.sites import Page
from aislemap.progress import Progress
from taxonomy_svc.sites.features import BATCH_PAGES, Features, extract
from taxonomy_svc.sites.reading import PageText, read_page

_FETCHED_TOGETHER = 2_048  # many, because each round waits for its slowest site
_HELD_CHARACTERS = 8 << 20
_NO_TEXT = PageText("", "", "", "", "", "")


class Read(NamedTuple):
    page: Page  # without its HTML
    text: PageText
    error: str = ""

    @property
    def has_words(self) -> bool:
        return any(part.strip() for part in self.text)


Batch = list[Page | Read]
"""Saved pages are yet to be read. Fetched ones were read as they came."""


def batches_of(pages: Iterable[Page], crawler: Callable[[], FrontPages], progress: Progress) -> Iterator[Batch]:
    held: Batch = []
    unfetched: dict[str, list[tuple[int, Page]]] = {}
    done = characters = 0

    def released() -> Iterator[Batch]:
        if unfetched:
            for front in crawler().front_pages(list(unfetched), lambda fetched, _: progress(done + fetched, 0)):
                text = read_page(Page("", front.html, front.url, frames=front.frames))
                for at, page in unfetched.pop(front.site, ()):
                    held[at] = Read(page, text, front.error)
        return (held[start : start + BATCH_PAGES] for start in range(0, len(held), BATCH_PAGES))

    for page in pages:
        if page.html is not None:
            held.append(page)
            characters += len(page.html) + sum(map(len, page.frames.values()))
        elif page.url:
            unfetched.setdefault(page.url, []).append((len(held), page))
            held.append(Read(page, _NO_TEXT, "it was not fetched"))
        else:
            raise BadInputError(f"the page {page.id!r} has neither html nor a url")
        if len(held) >= (_FETCHED_TOGETHER if unfetched else BATCH_PAGES) or characters >= _HELD_CHARACTERS:
            yield from released()
            progress(done := done + len(held), 0)
            held, unfetched, characters = [], {}, 0
    yield from released()


def read_all(batch: Batch) -> list[Read]:
    return [
        page if isinstance(page, Read) else Read(msgspec.structs.replace(page, html=None, frames={}), read_page(page))
        for page in batch
    ]


def features_of(batch: list[Read]) -> Features:
    return extract([read.text for read in batch], [read.page.url for read in batch])
