"""Runs the commands of the shop's guide on each platform's export and on the log that a real nginx wrote."""

import json
import os
import re
import shutil
import subprocess
from http.client import HTTPConnection
from pathlib import Path

import pytest

from tests.conftest import AISLEMAP, REPOSITORY
from tests.infra.servers.daemons import Nginx
from tests.shop.exports import EXPORTS, HOODIES, HOST, MUGS, TEA

pytestmark = pytest.mark.infra
BROWSER = "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"
COMMANDS = "".join(re.findall(r"```sh\n(.*?)```", (REPOSITORY / "docs/guide-shop.md").read_text(), re.DOTALL))


@pytest.mark.parametrize("platform", ["shopify", "woocommerce", "rss"])
def test_from_an_export_and_a_log_to_profiles_and_recommendations(tmp_path, platform):
    content, (hoodie, mug, _), paths = EXPORTS[platform]
    (tmp_path / "products.csv").write_text(content, encoding="utf-8")
    with Nginx() as nginx:
        for visitor in range(2, 14):
            connection = HTTPConnection("127.0.0.1", nginx.port, source_address=(f"127.0.0.{visitor}", 0))
            for path in ("/", *paths, "/cart"):
                connection.request("GET", path, headers={"User-Agent": BROWSER})
                connection.getresponse().read()
            connection.close()
        nginx.stop()
        shutil.copy(nginx.log, tmp_path / "access.log")

    def run(command):
        environment = {**os.environ, "PATH": f"{Path(AISLEMAP).parent}:{os.environ['PATH']}"}
        done = subprocess.run(["sh", "-c", command], cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    _, labelled, profile, steps, found = map(run, COMMANDS.replace("ITEM", hoodie).splitlines())
    assert re.search(r"labelled\s+36\b", labelled)
    assert all(label in profile for label in (HOODIES, MUGS, TEA))
    assert set(json.loads(steps)) - {f"{HOST}:{hoodie}"} == {f"{HOST}:{mug}"}  # the tea is sold out
    assert [line.split("\t")[2] for line in found.splitlines()[1:]] == [f"{HOST}:{hoodie}"]
