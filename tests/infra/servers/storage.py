"""Real S3 and HDFS servers on loopback: SeaweedFS, and Hadoop's mini-cluster. `make test-infra` installs both."""

import json
import random
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

TOOLS = Path(__file__).parents[3] / ".tools"
START_SECONDS = 180


def free_ports(count):
    """Below the range that the system hands out, where any new connection could take one before its server starts."""
    ports, candidates = [], random.SystemRandom().sample(range(20_000, 32_000), 100)
    while len(ports) < count:
        with suppress(OSError), socket.create_server(("127.0.0.1", candidates.pop())) as probe:
            ports.append(probe.getsockname()[1])
    return ports


@contextmanager
def s3_server(folder, host="127.0.0.1"):
    """Gives the variables that point an S3 client at the server, and at nothing else."""
    ports = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(ports, free_ports(len(ports)), strict=True))
    identity = {"name": "test", "credentials": [{"accessKey": "test", "secretKey": "test"}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    command = [TOOLS / "seaweedfs/bin/weed", "server", f"-dir={folder}", f"-ip={host}", f"-ip.bind={host}"]
    command += ["-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=64", "-volume.max=0"]
    command += ["-s3", f"-s3.config={folder}/s3.json", "-s3.port.iceberg=0"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    with _running(command, folder, lambda: _listening(host, ports["s3.port"])):
        yield {
            "AWS_ENDPOINT_URL": f"http://{host}:{ports['s3.port']}",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }


@contextmanager
def hdfs_server(folder):
    """Gives the URL of the file system's root."""
    (port,) = free_ports(1)
    details = folder / "details.json"
    command = ["java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-DHADOOP_USER_NAME=test", f"-Dtest.build.data={folder}"]
    command += ["-cp", f"{Path(__file__).parent}:{TOOLS}/hdfs/lib/*", "org.apache.hadoop.test.MiniDFSClusterManager"]
    command += ["-format", "-httpport", str(port), "-writeDetails", details]
    with _running(command, folder, details.exists):
        yield f"webhdfs://test@127.0.0.1:{port}"


@contextmanager
def _running(command, folder, is_ready):
    log = folder / "server.log"
    with log.open("wb") as output, subprocess.Popen(command, cwd=folder, stdout=output, stderr=output) as server:
        try:
            give_up = time.monotonic() + START_SECONDS
            while not is_ready():
                assert server.poll() is None and time.monotonic() < give_up, log.read_text()[-3000:]
                time.sleep(0.2)
            yield
        finally:
            server.kill()


def _listening(host, port):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0
