"""A real FreeRADIUS says who held each address, while a real nginx logs their visits."""

import http.client
import json
import subprocess
import time

import pytest

from aislemap.privacy.pseudonyms import load_pseudonyms
from tests.app.logs import AGENT, events, import_items, write
from tests.infra.servers.daemons import Daemon, Nginx

pytestmark = pytest.mark.infra
SECRET = "a-test-secret"


class FreeRadius(Daemon):
    """Accounting only, written by the stock detail module in a zone whose abbreviation is ambiguous."""

    def command(self):
        text = f"""name = radiusd
            prefix = /usr
            libdir = /usr/lib/freeradius
            logdir = {self.folder}
            run_dir = {self.folder}
            client here {{
                ipaddr = 127.0.0.1
                secret = {SECRET}
            }}
            modules {{
                detail {{
                    filename = {self.folder}/radacct/%{{Packet-Src-IP-Address}}/detail-%Y%m%d
                    header = "%t"
                }}
            }}
            server default {{
                listen {{
                    type = acct
                    ipaddr = 127.0.0.1
                    port = {self.port}
                }}
                accounting {{
                    detail
                }}
            }}
        """
        self.folder.chmod(0o755)  # it refuses a folder that anyone may write to
        self.configured("radiusd.conf", text)
        return ["env", "TZ=Asia/Shanghai", "/usr/sbin/freeradius", "-f", "-l", "stdout", "-d", self.folder]

    def is_ready(self):
        return "Ready to process requests" in self.output.read_text()

    def account(self, status, user, address):
        packet = f"""Acct-Status-Type = {status}, User-Name = "{user}", Framed-IP-Address = {address},
            Acct-Session-Id = "{user}", NAS-IP-Address = 127.0.0.1, Event-Timestamp = {int(time.time())}"""
        command = ["radclient", "-q", f"127.0.0.1:{self.port}", "acct", SECRET]
        subprocess.run(command, input=packet, text=True, check=True)


def test_each_view_is_stored_under_whoever_held_the_address(settings, cli, tmp_path):
    import_items(settings)
    pages = 'location ~ ^/10000[12] { return 200 "a page"; } location / { return 404; }'
    with FreeRadius() as radius, Nginx(pages) as nginx:

        def visit(address, item, method="GET", agent=AGENT):
            connection = http.client.HTTPConnection("127.0.0.1", nginx.port, source_address=(address, 0))
            connection.request(method, f"/{item}.html", headers={"User-Agent": agent})
            connection.getresponse().read()
            connection.close()

        radius.account("Start", "安娜", "127.0.0.2")
        radius.account("Start", "cy", "127.0.0.3")
        visit("127.0.0.2", 100001)
        visit("127.0.0.2", 100002, "HEAD")
        visit("127.0.0.2", 100002, agent="Googlebot/2.1")
        visit("127.0.0.2", 999999)
        visit("127.0.0.3", 100002)
        visit("127.0.0.4", 100002)
        time.sleep(1.1)  # both servers log whole seconds
        radius.account("Stop", "安娜", "127.0.0.2")
        visit("127.0.0.2", 100002)
        time.sleep(1.1)
        radius.account("Start", "bob", "127.0.0.2")
        visit("127.0.0.2", 100002)
        nginx.stop()

        consent = write(tmp_path, ["安娜", "bob"])
        command = ["label", nginx.log, "--layout", "combined", "--host", "item.jd.com", "--consent", consent, "--json"]
        assert "--leases" in cli(*command, status=2).stderr
        summary = json.loads(cli(*command, "--leases", radius.folder / "radacct").stdout)

    assert {name: count for name, count in summary["outcomes"].items() if count} == {
        "labelled": 2, "head_or_options": 1, "crawler": 1, "failed": 1, "no_consent": 1, "no_holder": 2,
    }  # fmt: skip
    pseudonym = load_pseudonyms(settings).of
    assert events(settings, "item_id", "subscriber") == [("100001", pseudonym("安娜")), ("100002", pseudonym("bob"))]
