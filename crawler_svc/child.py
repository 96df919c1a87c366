"""A crawl's process. Twisted's reactor starts once in a process, so each crawl has its own.

It reads a Brief from standard input, writes Reports to standard output, and stops when standard input closes.
"""

import asyncio
import gc
import logging
import os
import resource
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import urlsplit

import msgspec
from scrapy.crawler import AsyncCrawlerRunner
from scrapy.utils.reactor import install_reactor
from twisted.internet._resolver import GAIResolver

from aislemap.errors import AislemapError
from aislemap.ports.crawler import State
from crawler_svc.addresses import Guard
from crawler_svc.fetching.spider import PoliteSpider
from crawler_svc.fetching.trouble import HaltError
from crawler_svc.messages import Brief, Report

_BEAT_SECONDS = 0.2
_RESOLVER_THREADS = 64
_writer = ThreadPoolExecutor(1)  # a slow reader must not stall the downloads under way


def main() -> None:
    brief = msgspec.json.decode(sys.stdin.buffer.readline(), type=Brief)
    logging.disable(logging.CRITICAL)
    gc.freeze()
    gc.set_threshold(50_000)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 10_000 if hard < 0 else min(hard, 10_000)), hard))
    install_reactor("twisted.internet.asyncioreactor.AsyncioSelectorReactor")
    from twisted.internet import reactor as installed

    reactor: Any = installed
    origin = urlsplit(brief.origin)
    guard = Guard([*brief.settings.allow_hosts, *filter(None, [origin.netloc])])
    reactor.installNameResolver(GAIResolver(reactor, getaddrinfo=guard.getaddrinfo))
    reactor.suggestThreadPoolSize(_RESOLVER_THREADS)
    task = asyncio.get_event_loop().create_task(_live(brief, guard))
    task.add_done_callback(_exit)
    reactor.run(installSignalHandlers=False)


async def _live(brief: Brief, guard: Guard) -> None:
    kind = _spider_class(brief)
    crawler = AsyncCrawlerRunner(kind.scrapy_settings(brief)).create_crawler(kind)
    engine = asyncio.create_task(crawler.crawl_async(brief, guard, _send))
    await asyncio.sleep(0)
    spider = crawler.spider
    if not isinstance(spider, PoliteSpider):
        return await engine
    work = asyncio.create_task(_work(spider))
    dismissed = asyncio.get_running_loop().run_in_executor(None, sys.stdin.buffer.read)
    ends: list[asyncio.Future[Any]] = [work, dismissed, engine]
    beat = None
    while not (await asyncio.wait(ends, timeout=_BEAT_SECONDS, return_when="FIRST_COMPLETED"))[0]:
        report = spider.checkpoint()
        beat = _send(report) if beat is None or beat.done() else beat
    if engine.done():
        return await engine
    state, reason = work.result() if work.done() else (State.CANCELLED, "")
    # Nothing may run after the last checkpoint, so this waits without yielding.
    _writer.submit(_write, Report(spider.checkpoint().tally, state=state, reason=reason)).result()
    os._exit(0)


async def _work(spider: PoliteSpider) -> tuple[State, str]:
    await spider.opened.wait()
    try:
        await spider.work()
    except HaltError as halt:
        return halt.state, str(halt)
    except AislemapError as error:
        return State.FAILED, str(error)
    return State.DONE, ""


def _spider_class(brief: Brief) -> type[PoliteSpider]:
    if brief.order is None:
        from crawler_svc.spiders.fronts import FrontSpider

        return FrontSpider
    if brief.order.kind == "form":
        from crawler_svc.spiders.form import FormSpider

        return FormSpider
    from crawler_svc.spiders.catalogue import CatalogueSpider

    return CatalogueSpider


def _send(report: Report) -> asyncio.Future[None]:
    return asyncio.wrap_future(_writer.submit(_write, report))


def _write(report: Report) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(report) + b"\n")
    sys.stdout.buffer.flush()


def _exit(task: asyncio.Task[None]) -> None:
    if error := task.exception():
        traceback.print_exception(error)
        sys.stderr.flush()
    os._exit(1)


if __name__ == "__main__":
    main()
