"""The commands, from a machine with an empty home, against a server for each service with its own certificate."""

import json
import shlex
import socket
from contextlib import ExitStack

from click.testing import CliRunner

from aislemap_app.frontends.cli.main import aislemap
from tests.crawler.stores import Jd
from tests.crawler.web import Web
from tests.infra import workload
from tests.sites.samples import WORDS, body

SERVICES = ("extractor", "labeler", "taxonomy", "crawler", "profile", "recommender")
ANN, BOB = workload.CONSENTING[:2]
LAPTOP, PHONE, _ = workload.CATEGORIES
PAGES = [{"id": f"{n}{label}", "label": label, "html": body(label, seed=n)} for label in WORDS for n in range(6)]
FILES = {
    "log.txt": workload.log(0, 0, views=3000).content.decode(),
    "tree.txt": "\n".join(workload.CATEGORIES),
    "sites.txt": "news.example\n",
    "pages.jsonl": "\n".join(map(json.dumps, PAGES)),
    "product.html": '<ol class="breadcrumb"><li><a href="/">Home</a><li><a href="/p">Phones</a></ol>',
    "rule.json": '{"category": "001"}',
    "actions.tsv": f"action\ttime\tuser\tstore\titem_id\nview\t2026-01-01T10:00:00Z\t{ANN}\tjd\t20000000\n",
    "documents.jsonl": '{"id": "a", "title": "red phone", "text": ""}\n{"id": "b", "title": "blue pan", "text": ""}\n',
    "queries.jsonl": '{"id": "1", "text": "phone"}\n',
    "judgements.tsv": "query\tdoc\n1\ta\n",
    "baskets.txt": "tea milk\n" * 20,
    "sessions.tsv": "session\titem\n" + "".join(f"{n // 3}\titem{n % 3}\n" for n in range(90)),
    "records.tsv": "id\ttitle\n1\tdata analyst\n2\tcook\n",
}
# Each command, and something that it must print.
SCRIPT = f"""
catalog import catalog.tsv | 4000
catalog get jd 20000001 | {LAPTOP}
catalog export jd | 20000001
extract https://item.jd.com/20000001.html | jd
label log.txt --layout layout.toml --consent consent.txt | 3,000 records
events runs | 3000
events rejects | reason
events missing | 99999999
events export | {PHONE}
taxonomy import tree.txt --store taobao |
taxonomy export | {PHONE}
taxonomy mappings --store jd | {PHONE}
taxonomy review export review.csv --all |
taxonomy review import review.csv |
taxonomy override dangdang '{LAPTOP}' '{PHONE}' |
catalog get dangdang 20000001 | {PHONE}
taxonomy versions | version
taxonomy diff |
crawl breadcrumb product.html | Phones
crawl list | state
sites import sites.txt --category '{PHONE}' |
sites show www.news.example | {PHONE}
sites export | news.example
sites train pages.jsonl |
sites classify pages.jsonl | shopping
sites evaluate pages.jsonl --folds 2 |
sites remove news.example |
profile fold --rebuild --engine grpc |
profile show {ANN} --json | label_id
profile predict {ANN} |
privacy grant {ANN} --since 2026-01-01 |
profile declare {ANN} analyst --attribute title |
profile feedback {ANN} '{PHONE}' |
profile collect actions.tsv |
profile actions {ANN} | view
profile export | weight
profile trends | label
audience save buyers rule.json |
audience list | buyers
audience size buyers | 1
audience check buyers {ANN} |
audience export buyers --recipient acme |
audience delete buyers |
search index documents.jsonl |
search query phone | a
search evaluate queries.jsonl judgements.tsv |
search remove a |
rules baskets.txt --min-count 2 | milk
rules --min-count 10 |
next train sessions.tsv |
next predict |
next evaluate sessions.tsv |
next paths |
match import records.tsv --records jobs |
match find --subscriber {ANN} --records jobs | analyst
match digest --subscriber {ANN} --records jobs | analyst
match feedback {ANN} 1 liked --records jobs |
match audience 1 --save analysts --records jobs |
report - | {PHONE.split(" > ")[-1]}
privacy export {ANN} | analyst
privacy withdraw {BOB} |
privacy erase {ANN} | receipt
privacy purge |
privacy audit | admin
crawl store jd | 5 items
jobs list | LabelLogs
"""


def free_ports(count):
    with ExitStack() as sockets:
        return [sockets.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def test_every_group_of_commands(serve, cli, tmp_path, monkeypatch, request):
    workload.write(tmp_path, workload.inputs() | {name: text.encode() for name, text in FILES.items()})
    certs, laptop, shop = tmp_path / "certs", tmp_path / "laptop", Web(Jd(5))
    request.addfinalizer(shop.stop)
    cli("certs", certs)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "models"))
    ports = dict(zip(SERVICES, free_ports(len(SERVICES)), strict=True))
    for name, port in ports.items():
        monkeypatch.setenv(f"AISLEMAP_ENDPOINTS_{name.upper()}", f"127.0.0.1:{port}")
    for name, port in ports.items():
        flags = ["--port", port, "--health-port", 0, "--metrics-port", 0, "--tls", certs / name]
        serve(name, flags=flags, env={"AISLEMAP_CRAWLER_ORIGINS": f"jd={shop.url}", "AISLEMAP_CRAWLER_DELAY": "0"})
    monkeypatch.setenv("AISLEMAP_HOME", str(laptop))
    monkeypatch.setenv("AISLEMAP_TLS_FOLDER", str(certs / "admin"))
    monkeypatch.chdir(tmp_path)

    failures = {}
    for line in SCRIPT.strip().splitlines():
        command, _, expected = line.partition(" |")
        done = CliRunner().invoke(aislemap, shlex.split(command), input='["item0"]\n')
        if done.exit_code or expected.strip() not in done.output:
            failures[command] = f"{done.exception!r} {done.output[-300:]}"
    assert not failures, json.dumps(failures, indent=1, ensure_ascii=False)
    kept = {path.parent.name for path in laptop.rglob("*") if path.is_file()}
    assert kept <= {"audit", "locks"}  # the report is made on this machine, and is audited there
