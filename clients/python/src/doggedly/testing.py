"""For a program's own tests. Its fixtures for pytest are `doggedly_sent` and `doggedly_server`."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _recording
from ._client import Client
from ._message import Message, MessageOptions, encode
from ._recording import Recorded
from ._worker.job import Job
from .errors import DoggedlyError

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

__all__ = ["Recorded", "Server", "follow_ups", "job", "record"]


@contextmanager
def record() -> Iterator[list[Recorded]]:
    """Within this, nothing is sent. The list gets every message of all clients, tasks and outbox helpers.

    A message that a real send would refuse for its fields raises here too.
    """
    recording: list[Recorded] = []
    _recording.recordings.append(recording)
    try:
        yield recording
    finally:
        _recording.recordings.pop()


def job(body: Any, *, queue: str = "test", deliveries: int = 1, **options: Unpack[MessageOptions]) -> Job:
    """A job with which to call a handler directly. Its `last_progress` follows what the handler reports."""
    fields = json.loads(encode(Message(body, **options)))
    return Job(queue, fields | {"id": "test-0", "deliveries": deliveries, "failures": deliveries - 1}, _note_progress)


def follow_ups(job: Job) -> list[Job]:
    """What a handler has given to the `then` of a `job`, each as the job that it would become."""
    made = []
    for number, encoded in enumerate(job.follow_ups, 1):
        fields = json.loads(encoded) | {"id": f"test-{number}", "deliveries": 1, "failures": 0}
        made.append(Job(fields.pop("queue"), fields, _note_progress))
    return made


def _note_progress(job: Job, progress: bytes) -> Future[None]:
    job.fields["progress"] = json.loads(progress)
    stored: Future[None] = Future()
    stored.set_result(None)
    return stored


class Server:
    """A real server on a free port of loopback, with its data in a temporary folder.

    It runs `DOGGEDLY_BINARY`, or the `doggedly` of the package `doggedly-server`, or the one on the `PATH`.
    """

    def __init__(self, config: str = "", *, outbox: str | None = None) -> None:
        """
        Args:
            config: The text of a config file.
            outbox: The URL of a database whose outbox it is to sweep.
        """
        self._folder = tempfile.TemporaryDirectory(prefix="doggedly-")
        folder = Path(self._folder.name)
        (folder / "doggedly.toml").write_text(config, encoding="utf-8")
        command = [_binary(), "serve", "--config", "doggedly.toml", "--data", "data", "--listen", "127.0.0.1:0"]
        if outbox is not None:
            command += ["--outbox", outbox]
        # A developer's own settings, such as DOGGEDLY_STORE, must not aim a test at real data.
        variables = {name: value for name, value in os.environ.items() if not name.startswith("DOGGEDLY_")}
        with (folder / "log").open("wb") as log:
            self._process = subprocess.Popen(
                command, cwd=folder, env=variables, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log
            )
        assert self._process.stdout is not None
        greeting = self._process.stdout.readline().decode()
        if not greeting.startswith("listening on "):
            self._process.wait()
            cause = self.log
            self.close()
            raise DoggedlyError(f"the server has not started: {cause}")
        self.url = greeting.split()[-1]
        self.client = Client(self.url)

    @property
    def log(self) -> str:
        """All that it has logged."""
        return Path(self._folder.name, "log").read_text(encoding="utf-8")

    def close(self) -> None:
        """Ends the server, and deletes its data."""
        with self._process:
            self._process.kill()
        self._folder.cleanup()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.client.close()
        self.close()


def _binary() -> str:
    of_this_python = shutil.which("doggedly", path=sysconfig.get_path("scripts"))
    found = os.environ.get("DOGGEDLY_BINARY") or of_this_python or shutil.which("doggedly")
    if not found:
        raise DoggedlyError("there is no server to start; install the package doggedly-server, or set DOGGEDLY_BINARY")
    return str(Path(shutil.which(found) or found).absolute())
