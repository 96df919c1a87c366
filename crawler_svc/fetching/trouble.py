"""Why a page was not fetched, or a crawl cannot go on."""

from aislemap.ports.crawler import State


class PageError(Exception):
    """This page cannot be had; others may."""


class GoneError(PageError):
    """The site says that there is no such page."""


class DisallowedError(PageError):
    """robots.txt forbids the page."""


class SiteError(PageError):
    """The site is failing or refusing, which is likely to hold for other pages."""


class UnreachableError(SiteError):
    """No answer came."""


class HaltError(Exception):
    """The crawl must stop."""

    def __init__(self, state: State, reason: str, until: float = 0) -> None:
        super().__init__(reason)
        self.state = state
        self.until = until  # the time before which the site does not want us back
