"""`python -m doggedly worker`."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import until

APP = """
import os
import doggedly

worker = doggedly.Worker()

@worker.handler("q")
def handle(job):
    if job.body == "crash" and job.deliveries == 1:
        os._exit(1)
    return os.getpid()
"""


@pytest.fixture
def doggedly_config():
    return "[queues.q]\nlease = '1s'"


@pytest.fixture
def start(tmp_path):
    (tmp_path / "app.py").write_text(APP)
    (tmp_path / "broken.py").write_text("import a_module_that_is_missing")
    started = []

    def start(arguments):
        command = [sys.executable, "-m", "doggedly", "worker", *arguments.split()]
        started.append(subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def children(process):
    return set(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split())


def has_ended(id):
    try:
        return ") Z " in Path(f"/proc/{id}/stat").read_text()
    except OSError:
        return True


def test_a_process_that_dies_is_replaced_and_sigterm_ends_all(client, start):
    process = start("app:worker --processes 2")
    first = until(lambda: len(ids := children(process)) == 2 and ids)
    client.result("q", client.send("q", "crash").id)
    now = until(lambda: len(ids := children(process)) == 2 and ids != first and ids)
    process.send_signal(signal.SIGTERM)
    assert "has ended with code 1; starting another" in process.communicate()[1]
    assert process.returncode == 0
    assert all(map(has_ended, now))


def test_no_process_outlives_a_killed_supervisor(client, start):
    process = start("app --processes 2")
    ids = until(lambda: len(ids := children(process)) == 2 and ids)
    os.kill(process.pid, signal.SIGKILL)
    until(lambda: all(map(has_ended, ids)))


def test_it_drains_with_several_processes(client, start):
    id = client.send("q", "x").id
    assert start("app:worker --processes 2 --concurrency 4 --drain --grace 1m --queue q").wait() == 0
    assert client.message("q", id).state == "done"


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        ("app:worker", 1, "doggedly: no server answers at"),
        ("app:worker --processes 2", 1, "doggedly: no server answers at"),
        ("app:worker --queue other", 1, "no handler for 'other'"),
        ("app:handle", 2, "is a function, and no doggedly.Worker"),
        ("app:missing", 2, "has no attribute 'missing'"),
        ("app.py", 2, "such as app:worker"),
        ("missing:worker", 2, "No module named 'missing'"),
        ("broken:worker", 1, 'broken.py", line 1'),
        ("app:worker --processes 0", 2, "above 0"),
    ],
)
def test_a_mistake_is_named(start, arguments, code, words):
    process = start(arguments)
    assert words in process.communicate()[1]
    assert process.returncode == code
