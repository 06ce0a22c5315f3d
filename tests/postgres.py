"""A real PostgreSQL server for the tests. Import the fixture: `from tests.postgres import postgres_url`."""

import atexit
import functools
import os
import shutil
import socket
import stat
import subprocess
import tempfile
import threading
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

INSTALLED = [tools / "postgres/bin" for tools in (Path(__file__).parent.parent / ".tools", Path("/opt/ctxfold-tools"))]
PASSWORD = "correct-horse-battery"


def find_programs():
    """The folder of the server's programs: ours, else one on the PATH, else Debian's."""
    on_path = [Path(found).resolve().parent] if (found := shutil.which("initdb")) else []
    reason = "PostgreSQL is not installed: run .ci/install-postgres"
    for folder in [*INSTALLED, *on_path, *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)]:
        if (folder / "initdb").exists():
            if os.geteuid() or all(parent.stat().st_mode & stat.S_IXOTH for parent in folder.parents):
                return folder
            reason = f"Under root, PostgreSQL runs as nobody, who cannot enter {folder}: move the checkout"
    return pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)


class Server:
    def __init__(self):
        self._programs = find_programs()
        self._folder = Path(tempfile.mkdtemp(prefix="ctxfold-postgres-"))
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            for path in (self._folder, self._folder / "password"):
                shutil.chown(path, self._user)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self._run("initdb", "-U", "postgres", "-A", "password", "--pwfile=password", "-EUTF8", "--no-locale", "-N")
        self.restart()

    def restart(self):
        options = f"-h 127.0.0.1 -p {self.port} -c unix_socket_directories='' -c fsync=off"
        self._run("pg_ctl", "restart", "--wait", "--mode=fast", "--log=log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "--wait", "--mode=fast")

    def remove(self):
        if (self._folder / "data" / "postmaster.pid").exists():
            self._run("pg_ctl", "stop", "--wait", "--mode=immediate")
        shutil.rmtree(self._folder)

    def url(self, database, user="postgres"):
        return f"postgresql://{user}:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    @contextmanager
    def database(self, options=""):
        """The URL of a new, empty database."""
        name = f"test_{uuid.uuid4().hex}"
        query(self.url("postgres"), f"CREATE DATABASE {name} {options}")
        try:
            yield self.url(name)
        finally:
            query(self.url("postgres"), f"DROP DATABASE {name} WITH (FORCE)")

    def _run(self, program, *arguments):
        command = [self._programs / program, *arguments, "-D", self._folder / "data"]
        done = subprocess.run(command, cwd=self._folder, user=self._user, capture_output=True, text=True, check=False)
        assert done.returncode == 0, f"{program} failed: {done.stdout}{done.stderr}"


@functools.cache
def shared_server():
    """One server for the whole process, so that importing `postgres_url` is all that a test needs."""
    server = Server()
    atexit.register(server.remove)
    return server


def query(url, statement):
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else []


@pytest.fixture
def postgres_url():
    with shared_server().database() as url:
        yield url


class Relay:
    """Stands between a client and the test server, and can stop passing bytes while its sockets stay open."""

    def __init__(self, url):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = [self._listener]
        self._port = shared_server().port
        self.url = url.replace(f":{self._port}/", f":{self._listener.getsockname()[1]}/")
        self.silent_from = None  # the bytes from the client at which to fall silent; b"" for at once
        self.fell_silent = threading.Event()
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                server = socket.create_connection(("127.0.0.1", self._port))
                self._sockets += [client, server]
                for ends in ((client, server, True), (server, client, False)):
                    threading.Thread(target=self._forward, args=ends, daemon=True).start()

    def _forward(self, source, target, from_client):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if from_client and self.silent_from is not None and self.silent_from in data:
                    self.fell_silent.set()
                    while source.recv(1 << 16):
                        pass
                    break
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)
