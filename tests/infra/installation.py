"""The production overlay beside a real PostgreSQL, S3 server and HBase, and an embedded twin with the same input."""

import json
import os
import subprocess
from itertools import count

import s3fs

from tests.conftest import AISLEMAP
from tests.guides import run_commands
from tests.infra import workload
from tests.infra.kube import K8S, kustomization, patch, until

HOST, HBASE_PORT = os.environ.get("TEST_HBASE_BIND", ""), os.environ.get("TEST_HBASE_PORT", "")
GUIDE = "docs/guide-cluster.md"
BUCKET = "cluster"
SHARD_MEGABYTES = 100
_REQUESTS = "/spec/template/spec/containers/0/resources/requests"


class Installation:
    def __init__(self, namespace, folder, postgres, s3):
        self.namespace, self.folder, self.postgres, self._s3 = namespace, folder, postgres, s3
        self._days, self._events = count(), 0
        self.bucket = s3fs.S3FileSystem(
            key=s3["AWS_ACCESS_KEY_ID"],
            secret=s3["AWS_SECRET_ACCESS_KEY"],
            endpoint_url=s3["AWS_ENDPOINT_URL"],
            use_listings_cache=False,
        )

    def deploy(self):
        """The catalogue comes from the twin, by `aislemap move`."""
        self.bucket.mkdir(BUCKET)
        workload.write(self.folder, workload.inputs())
        self.upload(workload.inputs())
        self.embedded("catalog", "import", self.folder / "catalog.tsv")
        database = {"AISLEMAP_DATABASE_URL": self.postgres.new_database()}
        stores = {
            "AISLEMAP_DATA_ROOT": f"s3://{BUCKET}/aislemap",
            "AISLEMAP_HBASE_HOST": HOST,
            "AISLEMAP_HBASE_PORT": HBASE_PORT,
        }
        self.embedded("move", self.folder / "home", **database, **stores, **self._s3)

        lines = (K8S / "base" / "settings.env").read_text().splitlines()
        settings = dict(line.replace("YOUR_BUCKET", BUCKET).split("=") for line in lines if "YOUR_BUCKET" in line)
        settings |= stores | {"AISLEMAP_DRIVER_SHARD_BYTES": 100000, "AISLEMAP_SERVER_CONNECTION_SECONDS": 3}
        # Half a core a replica makes a run outlast its fault on a machine of any size.
        throttle = ("/spec/template/spec/containers/0/resources/limits/cpu", "500m")
        groups = [path.stem for path in (K8S.parent / "images").glob("*.txt")]
        literals = [f"{name}={value}" for name, value in settings.items()]
        kustomization(
            self.folder / "mine",
            K8S / "overlays" / "production",
            images=[{"name": f"aislemap-{g}", "newName": f"localhost/aislemap-{g}", "newTag": "test"} for g in groups],
            configMapGenerator=[{"name": "aislemap-settings", "behavior": "merge", "literals": literals}],
            patches=[
                patch({"kind": "Deployment"}, (_REQUESTS, {"cpu": "20m", "memory": "128Mi"})),
                patch({"kind": "Deployment", "name": "aislemap-extractor"}, throttle),
                patch({"kind": "CronJob"}, ("/spec/suspend", True)),
            ],
        )
        (self.folder / "storage.env").write_text("".join(f"{name}={value}\n" for name, value in self._s3.items()))
        urls = {"DATABASE_URL": database["AISLEMAP_DATABASE_URL"], "CRAWLER_DATABASE_URL": self.postgres.new_database()}
        run_commands(GUIDE, "Install", self.folder, AISLEMAP_HOME=str(self.folder / "home"), **urls)
        self.namespace.start_caller()

    def upload(self, files):
        self.bucket.pipe({f"{BUCKET}/inbox/{name}": content for name, content in files.items()})

    def add_logs(self, shards):
        day = next(self._days)
        logs = {f"logs/{day}/part-{number}": workload.log(day, number) for number in range(shards)}
        self._events += sum(log.events for log in logs.values())
        workload.write(self.folder, {name: log.content for name, log in logs.items()})
        self.upload({name: workload.padded(log, SHARD_MEGABYTES).content for name, log in logs.items()})
        return list(logs.values())

    def start_run(self, name, shards, **variables):
        """Returns once some shards are done."""
        self.add_logs(shards)
        self.namespace.start_job(name, **variables)
        until("the first shards", lambda: self.shards_done() >= 3)

    def shards_done(self):
        """Those of a run that has not committed."""
        return sum(name.endswith(".json") for name in self.bucket.find(f"{BUCKET}/aislemap/staging"))

    def assert_mid_run(self, shards):
        assert 0 < self.shards_done() < shards, "the run ended before the fault: raise SHARD_MEGABYTES"

    def finish_run(self, name, phase="Succeeded"):
        """The run's summary, once events, profiles, an audience and recommendations are seen to equal the twin's."""
        output = self.namespace.job_output(name, phase)
        options = ["--layout", self.folder / "layout.toml", "--consent", self.folder / "consent.txt"]
        self.embedded("label", self.folder / "logs", *options)
        self.embedded("next", "train", "--of", "categories")
        self.assert_same_answers()
        return json.JSONDecoder().raw_decode(output[output.index("{") :])[0]

    def assert_same_answers(self):
        ours, twins = map(workload.rows_of, self._both("events", "export"))
        assert len(twins) == self._events
        assert ours == twins
        rule = json.dumps({"category": workload.CATEGORIES[0]}).encode()
        self.namespace.call("tee", "/tmp/rule.json", stdin=rule)
        self.namespace.call("aislemap", "audience", "save", "laptops", "/tmp/rule.json")
        (self.folder / "rule.json").write_bytes(rule)
        self.embedded("audience", "save", "laptops", self.folder / "rule.json")
        session = json.dumps(workload.CATEGORIES[:1]).encode()
        for command, stdin in [
            (["profile", "show", workload.CONSENTING[0], "--json"], b""),
            (["audience", "export", "laptops", "--recipient", "partner"], b""),
            (["next", "predict", "--of", "categories", "--explain"], session),
        ]:
            ours, twins = self._both(*command, stdin=stdin)
            assert len(twins) > 50
            assert ours == twins

    def embedded(self, *arguments, stdin=b"", **variables):
        environment = {"AISLEMAP_HOME": str(self.folder / "home"), "PATH": os.environ["PATH"], **variables}
        return subprocess.check_output([AISLEMAP, *arguments], env=environment, input=stdin).decode()

    def _both(self, *arguments, stdin=b""):
        return self.namespace.call("aislemap", *arguments, stdin=stdin), self.embedded(*arguments, stdin=stdin)
