"""A PostgreSQL and a worker's thread for the tests. `doggedly_server` comes from the package itself."""

import os
import signal
import socket
import subprocess
import tempfile
import threading
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

import doggedly.testing

NOBODY = 65534


def until(check):
    """Polls until `check` gives something. The test's timeout bounds it."""
    while not (found := check()):
        time.sleep(0.01)
    return found


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def running(worker):
    thread = threading.Thread(target=worker.run)
    thread.start()
    try:
        yield
    finally:
        worker.stop()
        thread.join()


def jobs_of(queue, **settings):
    """Drains a queue, and returns the jobs in the order handled."""
    jobs = []
    worker = doggedly.Worker(**settings)
    worker.handler(queue)(jobs.append)
    worker.run(drain=True)
    return jobs


@pytest.fixture(autouse=True)
def no_settings_of_the_caller(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("DOGGEDLY_", "PG")) and name != "DOGGEDLY_BINARY":
            monkeypatch.delenv(name)
    monkeypatch.setenv("DOGGEDLY_SERVER", f"http://127.0.0.1:{free_port()}")


@pytest.fixture
def client(doggedly_server):
    with doggedly.Client() as client:
        yield client


@pytest.fixture(scope="session")
def postgres():
    """The URL of a new cluster, without a database's name."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: int(path.parent.name))
    # PostgreSQL refuses to run as root.
    user = NOBODY if os.geteuid() == 0 else None
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        if user:
            os.chown(folder, user, user)
        initdb = [programs / "initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run(initdb, cwd=folder, user=user, check=True, capture_output=True)
        command = [programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-k", "", "-p", str(port), "-F"]
        with subprocess.Popen(command, cwd=folder, user=user, stderr=subprocess.DEVNULL) as server:
            is_ready = [programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port)]
            until(lambda: subprocess.run(is_ready).returncode == 0)
            yield f"postgresql://postgres@127.0.0.1:{port}"
            server.send_signal(signal.SIGQUIT)


@pytest.fixture
def database(postgres):
    """The URL of a new database."""
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(f"{postgres}/postgres", autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
    return f"{postgres}/{name}"


@pytest.fixture
def sweeping(database, monkeypatch):
    """A server that sweeps the database's outbox. The fixture's value waits until that is empty."""
    config = "[defaults.'*']\nmax_failures = 2\nretry.failed.base = 0"
    with doggedly.testing.Server(config, outbox=database) as server, psycopg.connect(database, autocommit=True) as own:
        monkeypatch.setenv("DOGGEDLY_SERVER", server.url)
        until(lambda: own.execute("SELECT to_regclass('doggedly.outbox')").fetchone()[0])

        def swept():
            until(lambda: not own.execute("SELECT 1 FROM doggedly.outbox").fetchall())
            until(lambda: not own.execute("SELECT 1 FROM doggedly.outbox_cancels").fetchall())
            assert own.execute("SELECT error FROM doggedly.outbox_dead").fetchall() == []

        yield swept
