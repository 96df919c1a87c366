"""Debian's servers on loopback, each in a folder of its own, for tests that read the logs that they write."""

import re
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


class Apache(Daemon):
    """Serves the folder `pages`. `formats` holds the LogFormat lines of Debian's own configuration."""

    def __init__(self, directives=""):
        super().__init__()
        self.directives, self.pages = directives, self.folder / "pages"
        self.pages.mkdir()
        self.formats = "\n".join(re.findall("(?m)^LogFormat .*", Path("/etc/apache2/apache2.conf").read_text()))

    def command(self):
        modules = ("mpm_event", "authz_core", "alias")
        lines = [f"LoadModule {name}_module /usr/lib/apache2/modules/mod_{name}.so" for name in modules]
        lines += [f"Listen 127.0.0.1:{self.port}", "User nobody", "Group nogroup", f"DocumentRoot {self.pages}"]
        lines += ["PidFile apache.pid", "ErrorLog error.log", "DefaultRuntimeDir .", self.formats, self.directives]
        return ["apache2", "-DFOREGROUND", "-d", self.folder, "-f", self.configured("apache.conf", "\n".join(lines))]


class Squid(Daemon):
    """Passes requests for `host` to the `origin` server, and reaches nothing else. `log` is in the native format."""

    def __init__(self, host, origin, directives=""):
        super().__init__()
        self.host, self.origin, self.directives = host, origin, directives

    def __enter__(self):
        # It needs no name looked up, but insists on a name server at port 53. This one is ours, and never answers.
        self._names = socket.socket(type=socket.SOCK_DGRAM)
        self._names.bind((f"127.{self.port >> 8}.{self.port & 255}.1", 53))
        return super().__enter__()

    def __exit__(self, *_):
        super().__exit__()
        self._names.close()

    def command(self):
        text = f"""http_port 127.0.0.1:{self.port}
            cache_peer 127.0.0.1 parent {self.origin.port} 0 originserver no-query no-digest no-netdb-exchange
            never_direct allow all
            dns_nameservers {self._names.getsockname()[0]}
            udp_incoming_address 127.0.0.1
            visible_hostname localhost
            pinger_enable off
            pid_filename none
            shutdown_lifetime 0 seconds
            cache deny all
            cache_log {self.folder}/cache.log
            access_log stdio:{self.log} squid
            {self.directives}
            acl ours dstdomain -n {self.host}
            http_access allow ours
            http_access deny all
        """
        return ["squid", "-N", "-n", f"test{self.port}", "-f", self.configured("squid.conf", text)]


class Dnsmasq(Daemon):
    """Answers every name itself, and logs the queries."""

    def __init__(self, log_queries="--log-queries"):
        super().__init__()
        self.log_queries = log_queries

    def command(self):
        alone = ["--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--pid-file=", "--address=/#/127.0.0.1"]
        where = [f"--port={self.port}", "--listen-address=127.0.0.1", "--bind-interfaces"]
        return ["dnsmasq", "--keep-in-foreground", *alone, *where, self.log_queries, f"--log-facility={self.log}"]
