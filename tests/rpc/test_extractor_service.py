import json
import subprocess
import sys

import msgspec
import pytest

import aislemap
from aislemap import errors
from aislemap.ports.extractor import LabelOptions
from aislemap.storage.events import EventLog
from aislemap.v1 import extractor_pb2 as pb
from aislemap_app.wiring.extractor import embedded_extractor
from extractor_svc.shards import ShardTask
from tests.extractor.batches import stages
from tests.infra import workload

URLS = ["https://item.jd.com/100012043978.html", "http://example.com/", " ", "http://item.jd.com/7\n.html?q=手机"]


def test_importing_aislemap_loads_nothing_heavy():
    code = "import sys, aislemap; aislemap.Client('127.0.0.1:1'); print({'grpc', 'polars'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_each_way_to_extract(serve, settings):
    with aislemap.Client(serve("extractor").endpoint) as client:
        stub = client.extractor._stub
        found = pb.UrlItems(store="jd", item_ids=["100012043978"])
        assert stub.ExtractUrl(pb.ExtractUrlRequest(url=URLS[0])).items == found
        with pytest.raises(errors.NotFoundError):
            stub.ExtractUrl(pb.ExtractUrlRequest(url=URLS[1]))
        batch = stub.BatchExtractUrls(pb.BatchExtractUrlsRequest(urls=URLS[:3])).outcomes
        assert [each.items.store or each.failure.reason for each in batch] == ["jd", "NOT_FOUND", "BAD_INPUT"]
        many = [f"https://item.jd.com/{10**9 + number}.html" for number in range(400)]
        assert stub.BatchExtractUrls(pb.BatchExtractUrlsRequest(urls=URLS[:3] + many)).outcomes[:3] == list(batch)
        streamed = stub.StreamUrls(pb.StreamUrlsRequest(urls=[url]) for url in URLS[:3])
        assert [response.outcomes[0] for response in streamed] == list(batch)
        for urls in ([], URLS, URLS * 30_000):
            assert client.extractor.extract(urls).equals(embedded_extractor(settings).extract(urls))
        with pytest.raises(errors.BadInputError, match="not one string"):
            client.extractor.extract(URLS[0])
        with pytest.raises(errors.StateError, match="does not serve"):
            client.labeler.stores()


@pytest.mark.parametrize("shared_home", [True, False])
def test_commands_give_the_same_against_a_server(serve, cli, inputs, tmp_path, home, shared_home):
    (tmp_path / "key").write_bytes(b"k" * 32)
    with (tmp_path / "logs" / "0.txt").open("a") as log:
        log.write("001010000000001|cut short\n")
    (tmp_path / "late.tsv").write_text(f"store\titem_id\tcategory\njd\t99999999\t{workload.CATEGORIES[0]}\n")
    key = {"AISLEMAP_KEY_FILE": str(tmp_path / "key")}

    def transcript(env):
        def output(*arguments):
            return cli(*arguments, env=env).stdout

        imported = output("catalog", "import", tmp_path / "catalog.tsv")
        summary = json.loads(output("label", *inputs))
        for varying in ("run", "started", "seconds", "records_per_second", "shards_by_worker", "stages"):
            del summary[varying]
        return [
            imported,
            json.dumps(summary),
            output("extract", *URLS[:2]),
            output("events", "missing"),
            output("events", "rejects"),
            [line.split("\t")[1:] for line in output("events", "runs").splitlines()],
            output("catalog", "import", tmp_path / "late.tsv"),
            output("catalog", "get", "jd", "99999999", "1"),
            workload.rows_of(output("events", "export", "--since", "2026-01-02")),
        ]

    expected = transcript(key | {"AISLEMAP_HOME": str(tmp_path / "embedded")})
    server = serve("extractor", "labeler", env=key)
    database = {"AISLEMAP_DATABASE_URL": f"sqlite://{home}/state.sqlite"}
    caller = key | database if shared_home else {"AISLEMAP_HOME": str(tmp_path / "laptop")}
    assert transcript(server.env | caller) == expected
    assert len(expected[-1]) > 400
    assert ("LabelLogs" in server.log, "RunShard" in server.log) == (not shared_home, shared_home)
    assert not (tmp_path / "laptop" / "events").exists() and "00101000" not in server.log


def test_paths_outside_the_roots_are_refused(serve, cli, inputs, tmp_path, tmp_path_factory, home):
    outside = tmp_path_factory.mktemp("outside")
    workload.write(outside, workload.inputs() | {"log.txt": workload.log(0, 0).content})
    (tmp_path / "linked").mkdir()
    (tmp_path / "linked" / "log.txt").symlink_to(outside / "log.txt")
    server = serve("extractor")
    runs = aislemap.Client(server.endpoint).runs
    logs, layout = str(tmp_path / "logs"), str(tmp_path / "layout.toml")
    for arguments in [
        ([str(outside / "log.txt")], layout, "all"),
        ([str(tmp_path / "linked")], layout, "all"),
        ([str(tmp_path / "link*" / "*")], layout, "all"),
        ([str(home / "pseudonym.key")], layout, "all"),
        ([logs], str(outside / "layout.toml"), "all"),
        ([logs], layout, str(outside / "consent.txt")),
        ([logs], layout, ""),
    ]:
        with pytest.raises(errors.RefusedError):
            runs.label(*arguments)
    assert "roots" in cli("label", outside / "log.txt", *inputs[1:], env=server.env, status=2).stderr
    assert "roots" in cli("label", *inputs, "--consent", outside / "consent.txt", env=server.env, status=2).stderr
    assert not runs.summaries()
    assert runs.label([logs], layout, "all").outcomes["awaiting_label"] == 1200
    last = runs.missing_items().row(-1, named=True)
    assert last["item_id"] and (last["records"], last["subscribers"]) == (None, None)


def test_a_replica_takes_only_tasks_that_a_driver_makes(serve, settings):
    extractor = aislemap.Client(serve("extractor").endpoint).extractor
    with EventLog(settings).writer("a test"):  # marks the data root as a driver does
        terms = msgspec.structs.replace(stages(settings).terms, key_fingerprint="")
    task = msgspec.to_builtins(ShardTask("0" * 32, EventLog(settings).state["identity"], "r", "a", terms, (), [], []))
    leased = msgspec.structs.replace(terms, options=LabelOptions(leases=["/etc/hostname"]))
    for work, change, cause in [
        ("eval", {}, "runs only"),
        ("label_shard", {"pieces": 1}, "not a ShardTask"),
        ("label_shard", {"id": "../commits/pending"}, "not a ShardTask"),
        ("label_shard", {"terms": leased}, "roots"),
        ("label_shard", {}, "key is not the driver's"),
    ]:
        with pytest.raises(errors.AislemapError, match=cause):
            list(extractor.run_shard(work, msgspec.json.encode(task | change)))
