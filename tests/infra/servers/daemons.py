"""Debian's servers on loopback, each in a folder of its own, for tests that read the logs that they write."""

import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


class Daemon:
    """Runs for the length of a `with` block. `stop()` ends it sooner, and its logs are whole from then on."""

    def __init__(self):
        self.port, self.folder = free_port(), Path(tempfile.mkdtemp(prefix=f"{type(self).__name__.lower()}-"))
        self.folder.chmod(0o777)  # started by root, each drops to a user of its own
        self.url, self.log = f"http://127.0.0.1:{self.port}", self.folder / "access.log"

    def command(self):
        raise NotImplementedError

    def is_ready(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def configured(self, name, text):
        (self.folder / name).write_text(text)
        return self.folder / name

    def stop(self):
        self._process.terminate()
        self._process.wait(20)

    def __enter__(self):
        program, *arguments = self.command()
        self.output = self.folder / "output.txt"
        with self.output.open("w") as output:
            command = [shutil.which(program) or f"/usr/sbin/{program}", *map(str, arguments)]
            self._process = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True)
        deadline = time.monotonic() + 30
        while not self.is_ready():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.stop()
                raise RuntimeError(f"{program} did not start: {self.output.read_text()}")
            time.sleep(0.05)
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)


class Nginx(Daemon):
    """`server` and `http` are directives of those blocks. `log` is in the stock combined format."""

    def __init__(self, server='location / { return 200 "a page"; }', http=""):
        super().__init__()
        self.server, self.http = server, http

    def command(self):
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        scratch = " ".join(f"{kind}_temp_path {self.folder}/{kind};" for kind in kinds)
        text = f"""daemon off; master_process off; pid {self.folder}/nginx.pid; events {{}}
            http {{ include /etc/nginx/mime.types; {scratch} access_log {self.log} combined; {self.http}
                    server {{ listen 127.0.0.1:{self.port}; {self.server} }} }}"""
        return ["nginx", "-p", self.folder, "-e", "stderr", "-c", self.configured("nginx.conf", text)]
