"""A real PostgreSQL, from Debian's package, in a folder of its own."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg


class PostgresServer:
    def __init__(self, host="127.0.0.1"):
        self.host, self.folder = host, Path(tempfile.mkdtemp(prefix="postgres-"))
        self._programs = max(Path("/usr/lib/postgresql").glob("*/bin/initdb")).parent
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        if self._user:
            shutil.chown(self.folder, self._user)
        with socket.create_server((host, 0)) as free:
            self.port = free.getsockname()[1]
        self._run("initdb", "--auth=trust", "--username=aislemap", "--encoding=UTF8", "--locale=C.UTF-8", "--no-sync")
        (self.folder / "pg_hba.conf").write_text("host all all all trust\n")

    def start(self):
        options = f"-h {self.host} -p {self.port} -k '' -c fsync=off -c max_connections=300"
        self._run("pg_ctl", "start", "--wait", "--log=server.log", f"--options={options}")

    def stop(self):
        self._run("pg_ctl", "stop", "--wait", "--mode=fast")

    def new_database(self):
        """Its URL."""
        name, server = f"test{os.urandom(6).hex()}", f"postgresql://aislemap@{self.host}:{self.port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def _run(self, program, *arguments):
        command = [self._programs / program, *arguments, f"--pgdata={self.folder}"]
        subprocess.run(command, user=self._user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)
