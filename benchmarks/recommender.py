"""Search, association rules, the next step and interest matching.

The titles are drawn from a Zipf vocabulary, and each query is one to four words of a title. Speed compares BM25
with BM25, on one thread: bm25s runs on the faster of its NumPy and Numba back ends, once compiled. The default ranking
does more work, and has no peer. Its weights were chosen with these collections in view.
Mining calls start from a list of lines, or for mlxtend from a one-hot table of the frequent items, and end with a list
of itemsets. Whole commands include start-up, reading and printing; most of ours is importing NumPy.
"""

import gzip
import json
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from aislemap.formats.tables import read_table
from aislemap.ports.recommender import ItemFilter, MatchOptions, NextOptions, Recommender, RuleOptions, SearchOptions
from aislemap.settings import Settings
from aislemap_app.wiring.profile import embedded_profile
from aislemap_app.wiring.recommender import open_recommender
from benchmarks import catalog
from benchmarks.figures import Figure, aislemap, beside, duration, timed
from benchmarks.figures import run as run_program
from benchmarks.servers import served
from recommender_svc.measures import rank_scores, set_scores
from tests.crawler.tables import HiddenTable
from tests.crawler.web import Web

FIMI = {"retail": 89, "mushroom": 1625, "chess": 2238}
PYFIM_COMMAND = """
import fim, sys
sets = fim.fpgrowth([line.split() for line in open(sys.argv[1])], supp=-int(sys.argv[2]))
sys.stdout.write("".join(f"{' '.join(items)}\\t{count}\\n" for items, count in sets))
"""


def run(data: Path, scratch: Path) -> Iterator[Figure]:
    yield from _search_quality(data, scratch)
    for titles in (100_000, 500_000):
        yield from _search_speed(scratch, titles)
    for items in (10_000, 100_000):
        yield from _filters(data, scratch / f"filters{items}", items)
    yield from _rules(data, scratch)
    yield from _next_step(data, scratch)
    yield from _matching(data, scratch)


@contextmanager
def _served(home: Path) -> Iterator[Recommender]:
    with served(home, home, "recommender") as server:
        yield open_recommender(Settings(home, {"AISLEMAP_ENDPOINTS_RECOMMENDER": server.endpoint}))


def _latency(what: str, calls: Sequence[Callable[[], object]]) -> Figure:
    calls[0]()
    median, slowest = np.percentile([timed(call) for call in calls], [50, 99])
    return Figure(what, f"median {duration(median)}, p99 {duration(slowest)}")


def _bm25s(texts: list[str]) -> Callable[..., np.ndarray]:
    import bm25s
    import Stemmer

    tokens = partial(bm25s.tokenize, stopwords="en", stemmer=Stemmer.Stemmer("english"), show_progress=False)
    peer = bm25s.BM25()
    peer.index(tokens(texts), show_progress=False)

    def retrieve(queries: list[str], backend: str = "numpy") -> np.ndarray:
        peer.backend = backend  # both read the same index
        return peer.retrieve(tokens(queries), k=10, show_progress=False).documents

    return retrieve


def _help_pages(data: Path) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """Each page's title is a query, and must find the page by its body alone."""
    from selectolax.lexbor import LexborHTMLParser

    rows = []
    for name, html in read_table(data / "sites/lohelp.jsonl.gz").filter(lang="en").select("id", "html").iter_rows():
        page = LexborHTMLParser(html)
        title = page.css_first("title").text()
        page.strip_tags(["h1", "title", "script"])
        rows.append((name, title, page.body.text(separator=" ")))
    pages = pl.DataFrame(rows, ["id", "title", "text"], orient="row")
    queries = pages.select(id="title", text="title").unique(maintain_order=True)
    return pages.drop("title"), queries, pages.select(query="title", doc="id")


def _products(data: Path) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """Each category's name is a query, and must find the titles that are in it."""
    titles = read_table(data / "products/titles-en.tsv.gz").with_columns(id=pl.col("_row").cast(pl.String))
    queries = titles.select(id="gpc3", text="gpc3").unique(maintain_order=True)
    return titles.select("id", "title"), queries, titles.select(query="gpc3", doc="id")


def _search_quality(data: Path, scratch: Path) -> Iterator[Figure]:
    cranfield = [
        read_table(data / f"retrieval/cranfield_{n}") for n in ("docs.jsonl.gz", "queries.jsonl.gz", "qrels.tsv")
    ]
    recommender = open_recommender(Settings(scratch / "quality", {}))
    collections = {"Cranfield": cranfield, "LibreOffice help": _help_pages(data), "product titles": _products(data)}
    for name, (documents, queries, judged) in collections.items():
        recommender.index([documents], replace=True)
        scores = recommender.evaluate_search(queries, judged, SearchOptions())
        ours = ", ".join(f"{score.method} {score.value:.3f}" for score in scores if score.measure == "nDCG@10")
        texts = documents.select(pl.concat_str(pl.exclude("id", "_row"), separator=" ", ignore_nulls=True)).to_series()
        right, ids = dict(judged.group_by("query").agg("doc").iter_rows()), documents["id"].to_numpy()
        found = zip(_bm25s(texts.to_list())(queries["text"].to_list()), queries["id"], strict=True)
        cases = [(ids[row].tolist(), dict.fromkeys(right[query], 1)) for row, query in found]
        yield Figure(f"Search, nDCG@10 on {name}", ours, f"bm25s {set_scores('', cases, 10)[0].value:.3f}")


def _search_speed(scratch: Path, count: int) -> Iterator[Figure]:
    random, home = np.random.default_rng(0), scratch / f"titles{count}"
    shares = 1 / (np.arange(100_000) + 8)
    owners = np.arange(count).repeat(random.integers(5, 15, count))
    words = pl.DataFrame({"id": owners, "word": random.choice(len(shares), len(owners), p=shares / shares.sum())})
    documents = words.group_by("id", maintain_order=True).agg(title=pl.format("w{}", "word").str.join(" "))
    documents.write_ndjson(path := scratch / "titles.jsonl")
    titles = documents["title"].to_list()
    queries = [" ".join(random.permutation(title.split())[: random.integers(1, 5)]) for title in titles[:1000]]

    started = time.perf_counter()
    peer = _bm25s(titles)
    peers = {"bm25s, in memory,": time.perf_counter() - started}
    yield beside(f"`search index`, {count:,} titles", timed(lambda: aislemap(home, "search", "index", path)), peers)
    compiled = partial(peer, backend="numba")
    compiled(queries[:10])
    theirs = max(100 / timed(lambda: peer(queries[:100])), len(queries) / timed(lambda: compiled(queries), 3))
    lines = "".join(json.dumps({"id": number, "text": text}) + "\n" for number, text in enumerate(queries))
    embedded, what = open_recommender(Settings(home, {})), f"1,000 queries on {count:,} titles"
    ours = len(queries) / timed(partial(embedded.search, queries, SearchOptions(method="bm25")), 3)
    yield Figure(f"{what}, BM25, embedded", f"{ours:,.0f}/s", f"bm25s {theirs:,.0f}/s", ours / theirs)
    ways = {
        "embedded": partial(embedded.search, queries, SearchOptions()),
        "with an exclusion": partial(embedded.search, queries, SearchOptions(only=ItemFilter(exclude=["0"]))),
        "the whole `search query` command": partial(aislemap, home, "search", "query", stdin=lines),
    }
    for way, work in ways.items():
        yield Figure(f"{what}, the default ranking, {way}", f"{len(queries) / timed(work):,.0f}/s")
    with _served(home) as client:
        calls = [partial(client.search, [query], SearchOptions()) for query in queries[:500]]
        yield _latency(f"One query on {count:,} titles, gRPC", calls)


def _filters(data: Path, home: Path, count: int) -> Iterator[Figure]:
    feed = catalog.items(catalog.title_words(data), count)
    feed.write_csv(path := home.with_suffix(".csv"))
    aislemap(home, "catalog", "import", path, "--store", catalog.HOST)
    queries = feed["title"].head(200).str.split(" ").list.head(2).list.join(" ").to_list()
    what = f"Search among {count:,} items of the catalogue, by category and price"
    command = partial(aislemap, home, "search", "query", queries[0], "--category", "Goods 3", "--max-price", 50)
    yield Figure(f"{what}, CLI", f"{duration(timed(command))} with indexing, then {duration(timed(command))}")
    options = SearchOptions(only=ItemFilter(categories=["Goods 3"], max_price=50))
    with _served(home) as client:
        yield _latency(f"{what}, gRPC", [partial(client.search, [query], options) for query in queries])


def _rules(data: Path, scratch: Path) -> Iterator[Figure]:
    import fim
    import pandas as pd
    from mlxtend.frequent_patterns import fpgrowth
    from mlxtend.preprocessing import TransactionEncoder

    def pyfim(lines: list[str], count: int) -> object:
        return fim.fpgrowth([line.split() for line in lines], supp=-count)

    home = scratch / "rules"
    recommender = open_recommender(Settings(home, {}))
    for name, count in FIMI.items():
        (path := scratch / name).write_bytes(gzip.decompress((data / f"baskets/{name}.dat.gz").read_bytes()))
        lines, options = path.read_text().splitlines(), RuleOptions(count)
        baskets, encoder = [line.split() for line in lines], TransactionEncoder()
        held = Counter(item for basket in baskets for item in basket)
        frequent = [[item for item in basket if held[item] >= count] for basket in baskets]
        one_hot = pd.DataFrame(encoder.fit_transform(frequent), columns=encoder.columns_)
        started = time.perf_counter()
        theirs = fpgrowth(one_hot, (count - 0.5) / len(lines), use_colnames=True)
        mlxtend = time.perf_counter() - started
        del one_hot
        expected = {items: round(support * len(lines)) for support, items in theirs.itertuples(index=False)}
        if {frozenset(one.items): one.count for one in recommender.itemsets(options, lines)} != expected:
            raise AssertionError(f"the itemsets of {name} differ from mlxtend's")
        peers = {"pyfim": timed(partial(pyfim, lines, count), 3), "mlxtend": mlxtend}
        ours = timed(partial(recommender.itemsets, options, lines), 3)
        yield beside(f"Mining {name}: {len(expected):,} itemsets, the same as mlxtend's", ours, peers)
        ours = timed(partial(aislemap, home, "rules", path, "--min-count", count, "--itemsets"), 3)
        peer = timed(partial(run_program, [sys.executable, "-c", PYFIM_COMMAND, path, count]), 3)
        yield beside(f"The whole `rules --itemsets` command, {name}", ours, {"a pyfim script": peer})
    lines = (scratch / "retail").read_text().splitlines()
    orders = [data / "clicks/onlineretail_events.tsv.gz", "--column", "order=basket", "--max-size", 2]
    yield Figure(
        "`rules` on Online Retail's table of orders", duration(timed(partial(aislemap, home, "rules", *orders)))
    )
    with _served(home) as client:
        for times in (1, 10):
            seconds = timed(partial(client.rules, RuleOptions(FIMI["retail"] * times), lines * times))
            yield Figure(f"Rules of {len(lines) * times:,} retail baskets, gRPC", duration(seconds))


def _next_step(data: Path, scratch: Path) -> Iterator[Figure]:
    tested = read_table(data / "clicks/wikispeedia_test.tsv.gz").group_by("session", maintain_order=True).agg("item")
    steps = [(session[:at], session[at]) for session in tested["item"].to_list() for at in range(1, len(session))]
    lines = "".join(json.dumps(before) + "\n" for before, _ in steps)
    views = read_table(data / "clicks/wikispeedia_train.tsv.gz").drop("_row")
    for times in (1, 4):
        home, path = scratch / f"next{times}", scratch / "views.tsv"
        copies = [views.with_columns(pl.col("session", "user") + f"-{copy}") for copy in range(times)]
        pl.concat(copies).write_csv(path, separator="\t")
        size = f"{views.height * times:,} views"
        yield Figure(f"`next train`, {size}", duration(timed(partial(aislemap, home, "next", "train", path))))
        seconds = timed(partial(aislemap, home, "next", "predict", stdin=lines))
        yield Figure(f"`next predict`, {len(steps):,} sessions, trained on {size}", duration(seconds))
        with _served(home) as client:
            for whose, options in {"anyone": NextOptions(), "a subscriber": NextOptions(subscriber="7526-0")}.items():
                calls = [partial(client.predict_next, [before], options) for before, _ in steps[:300]]
                yield _latency(f"One next step for {whose}, trained on {size}, gRPC", calls)

    def scored(method: str) -> str:
        output = aislemap(scratch / "next1", "next", "predict", "--method", method, stdin=lines).splitlines()
        ranks = [
            [*json.loads(line), *[""] * 10, truth].index(truth) + 1
            for line, (_, truth) in zip(output, steps, strict=True)
        ]
        return " / ".join(f"{score.value:.3f}" for score in rank_scores(method, np.array(ranks), 10))

    yield Figure("Next step on Wikispeedia, HR@10 / MRR@10", scored("blend"), f"first-order Markov {scored('markov')}")


def _crawled_jobs(home: Path, jobs: pl.DataFrame) -> Figure:
    """The paper's own chain: postings behind a form are crawled, imported and matched."""
    choices = ["posting_type", "full_part", "salary_frequency", "level", "agency", "category"]
    web = Web(HiddenTable(jobs.fill_null("").to_dicts(), choices, ["salary_from", "salary_to"], 50))
    try:
        crawl = aislemap(home, "crawl", "form", web.url, "--allow-host", "127.0.0.1", "--delay", 0, "--json")
    finally:
        web.stop()
    aislemap(home, "match", "import", "--crawl", json.loads(crawl)["crawl_id"], "--records", "crawled")
    recommender = open_recommender(Settings(home, {}))
    recommender.import_records("direct", jobs)
    crawled, direct = (recommender.match("ann", MatchOptions(name)) for name in ("crawled", "direct"))
    same = len({answer.id for answer in crawled} & {answer.id for answer in direct})
    what = "Matches for a data analyst among New York's job postings, crawled through a form"
    return Figure(what, f"best: {crawled[0].title}; {same} of 10 as from the table itself")


def _matching(data: Path, scratch: Path) -> Iterator[Figure]:
    home = scratch / "matching"
    recommender, (profiles, _, privacy) = open_recommender(Settings(home, {})), embedded_profile(Settings(home, {}))
    recommender.import_records("retail", read_table(data / "clicks/onlineretail_items.tsv.gz"))
    scores = recommender.evaluate_match(MatchOptions("retail"), read_table(data / "clicks/onlineretail_events.tsv.gz"))
    ndcg = {score.method: f"{score.method} {score.value:.3f}" for score in scores if score.measure == "nDCG@10"}
    popular = ndcg.pop("popular")
    yield Figure("Matching on Online Retail, nDCG@10 of items not bought before", ", ".join(ndcg.values()), popular)

    privacy.grant(["ann"])
    for attribute, value in {"title": "data analyst", "salary_from": "60000..90000", "keyword": "research"}.items():
        profiles.declare("ann", value, 0.8, attribute)
    jobs = read_table(data / "tables/nycjobs.tsv.gz").drop("_row")
    yield _crawled_jobs(home, jobs)
    for times in (1, 10):
        copies = [jobs.with_columns(pl.col("id") + f"-{copy}") for copy in range(times)]
        pl.concat(copies).write_csv(path := scratch / "jobs.csv")
        name, size = f"jobs{times}", f"{jobs.height * times:,} job postings"
        seconds = timed(partial(aislemap, home, "match", "import", path, "--records", name))
        yield Figure(f"`match import`, {size}", duration(seconds))
        seconds = timed(partial(aislemap, home, "match", "find", "--subscriber", "ann", "--records", name))
        yield Figure(f"`match find`, {size}", duration(seconds))
        with _served(home) as client:
            yield _latency(f"One match, {size}, gRPC", [partial(client.match, "ann", MatchOptions(name))] * 200)
