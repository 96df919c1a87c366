"""What passes between the service and a crawl's process, as lines of JSON."""

import msgspec

from aislemap.ports.crawler import FrontPage, Order, State, Tally
from crawler_svc.config import CrawlerSettings
from crawler_svc.store_files import StoreFile


class Brief(msgspec.Struct, frozen=True):
    """The work. Without an order, it is to fetch the front pages of `sites`."""

    settings: CrawlerSettings
    order: Order | None = None
    sites: tuple[str, ...] = ()
    ledger: str = ""  # the path of the crawl's database
    store_file: StoreFile | None = None
    domains: tuple[str, ...] = ()  # where pages may be; anywhere, if empty
    item_url: str = ""  # with {id}
    ids_in_urls: bool = False  # the store's rules tell which URLs are items
    origin: str = ""


class Report(msgspec.Struct, frozen=True, omit_defaults=True):
    """Several come each second. The last has a state other than RUNNING."""

    tally: Tally = Tally()
    page: FrontPage | None = None
    state: State = State.RUNNING
    reason: str = ""
