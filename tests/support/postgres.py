"""A real PostgreSQL server of our own, in a temporary folder, on loopback."""

import itertools
import os
import select
import shutil
import socket
import socketserver
import subprocess
import tempfile
import threading
from pathlib import Path

import psycopg

PASSWORD = "s3cret-of-the-ledger"


def find_programs():
    """The folder of the server's programs, or None."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    found = debian[-1] if debian else shutil.which("initdb")
    return found and Path(found).parent


class Server:
    def __init__(self, folder=None, *, durable=False, sockets=""):
        self._programs = find_programs()
        self._durable = durable
        self._sockets = sockets
        self._names = itertools.count(1)
        # The server refuses to run as root. In a namespace it is not, and can enter root's folders.
        self._as_user = ["unshare", "--map-user=1", "--map-group=1"] if os.geteuid() == 0 else []
        self._folder = Path(tempfile.mkdtemp(prefix="postgres-", dir=folder))
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]

    def __enter__(self):
        (self._folder / "password").write_text(PASSWORD)
        self._run("initdb", "-N", "-U", "team", "-A", "md5", "--pwfile=password", "-E", "UTF8")
        self.start()
        return self

    def __exit__(self, *exception):
        if (self._folder / "data/postmaster.pid").exists():
            self.stop("immediate")
        shutil.rmtree(self._folder)

    def _run(self, program, *arguments):
        subprocess.run(
            [*self._as_user, self._programs / program, "-D", "data", *arguments],
            cwd=self._folder,
            env={"LC_ALL": "C"},
            stdout=subprocess.DEVNULL,
            check=True,
        )

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '{self._sockets}' -N 150"
        options += " -c dynamic_shared_memory_type=mmap" + ("" if self._durable else " -F")
        self._run("pg_ctl", "start", "-w", "-l", "log", "-o", options)

    def stop(self, mode="fast"):
        self._run("pg_ctl", "stop", "-w", "-m", mode)

    def url(self, database, password=PASSWORD):
        return f"postgresql://team:{password}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        name = f"ledger{next(self._names)}"
        self.administer(f"CREATE DATABASE {name}")
        return self.url(name)

    def administer(self, statement):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def has_logged(self, text):
        return text in (self._folder / "log").read_text()


class Cutter(socketserver.ThreadingTCPServer):
    """A proxy on loopback that drops one connection: at the first commit after `statement`."""

    daemon_threads = True

    def __init__(self, server, statement, *, stored):
        """`stored` lets the commit reach the server, and loses only its reply."""
        super().__init__(("127.0.0.1", 0), None)
        self._port = server.port
        self._statement = statement.encode()
        self._stored = stored
        self.has_cut = False

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def before(self, url):
        return url.replace(f":{self._port}/", f":{self.server_address[1]}/")

    def finish_request(self, client, address):
        armed = False
        with socket.create_connection(("127.0.0.1", self._port)) as server:
            while True:
                source = select.select([client, server], [], [])[0][0]
                if not (data := source.recv(1 << 16)):
                    return
                if source is server:
                    client.sendall(data)
                    continue
                armed = armed or self._statement in data
                if armed and b"COMMIT\0" in data and not self.has_cut:
                    self.has_cut = True
                    if self._stored:
                        server.sendall(data)
                        server.recv(1 << 16)
                    return
                server.sendall(data)
