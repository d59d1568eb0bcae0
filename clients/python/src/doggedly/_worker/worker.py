"""The worker as its users see it."""

from __future__ import annotations

import asyncio
import os
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, cast

from .. import _checks, _times
from .._async_client import AsyncClient
from .._client import Client
from .._message import MessageOptions
from .._servers import Servers, Urls
from .._tasks import Route, Task, TaskDecorator
from .._times import Duration
from ..errors import Invalid
from .handlers import Handler, Handlers, is_async
from .job import Job
from .run import Run, Settings
from .signals import on_stop_signals
from .source import Source

if TYPE_CHECKING:
    from typing_extensions import Unpack

P = ParamSpec("P")
F = TypeVar("F", bound=Callable[[Job], Any])


class Worker:
    """Runs a handler for each message of some queues. It connects only when it runs, or one of its tasks is sent."""

    def __init__(
        self,
        url: Urls | None = None,
        token: str | None = None,
        *,
        concurrency: int = 1,
        grace: Duration = 20,
        name: str | None = None,
        lanes: Sequence[str] | None = None,
    ) -> None:
        """
        Args:
            url: As for `Client`.
            token: As for `Client`.
            concurrency: How many handlers run at once. The worker holds no more messages than that.
            grace: Once it is stopped, how long handlers may go on before their messages are handed back.
            name: For histories and pools. By default the host's name and the process's id.
            lanes: Take from these lanes only. The worker must then have one queue.
        """
        if isinstance(lanes, str):
            raise Invalid(f"lanes: give a list, such as [{lanes!r}]")
        self.concurrency = concurrency
        self.grace = grace
        self.name = name
        #: The clients through which its tasks are sent.
        self.client = Client(url, token)
        self.async_client = AsyncClient(url, token)
        self._servers = Servers(url, token)
        self._lanes = None if lanes is None else list(lanes)
        self._handlers = Handlers()
        self._run: Run | None = None
        self._has_run = False
        self._was_stopped_early = False
        self._settings(drain=False)

    def handler(self, queue: str, *, type: str | None = None) -> Callable[[F], F]:
        """Has a function handle a queue's messages of one type, or else all for which there is no other handler.

        The function is a `def` or an `async def`, and takes a `Job`. What it returns is the message's result, and an
        exception fails the delivery. `queue` may be a pattern such as `"img-*"`.
        """
        _need_queue(queue, "handler")

        def register(function: F) -> F:
            self._handlers.add(queue, type, Handler(function, is_async(function)))
            return function

        return register

    def task(self, queue: str, **defaults: Unpack[MessageOptions]) -> TaskDecorator:
        """Makes a function a `Task`, whose arguments travel as JSON.

        Its messages' `type` is the function's name, unless one is given here. So give one before you rename a
        function that has messages waiting. The other options are the defaults of its sends.
        """
        _need_queue(queue, "task")

        def register(function: Callable[P, Any]) -> Task[P, Any]:
            options: MessageOptions = {"type": function.__name__, **defaults}
            task: Task[P, Any] = Task(function, Route(self.client, self.async_client, queue, options))
            handler = Handler(task.handle_async, True) if is_async(function) else Handler(task.handle, False)
            self._handlers.add(_checks.queue_name(queue), options["type"], handler)
            return task

        return cast("TaskDecorator", register)

    def run(self, *, drain: bool = False, queues: Sequence[str] | None = None) -> None:
        """Works until SIGTERM, SIGINT or `stop`, through restarts of the server. A second signal ends the grace.

        Raises if the first claim reaches no server, or if the server refuses a request for good.

        Args:
            drain: Return once nothing is ready, retrying, leased or on its way. The token then needs `read` too.
            queues: Serve only these, of the queues that have handlers.
        """
        with self._running(drain, queues, None) as run, on_stop_signals(run.stop, run.stop_now):
            run.run()

    async def run_async(self, *, drain: bool = False, queues: Sequence[str] | None = None) -> None:
        """As `run`, within a program that has an event loop, on which the `async def` handlers then run.

        It catches no signal. Cancelling it is as `stop`.
        """
        loop = asyncio.get_running_loop()
        with self._running(drain, queues, loop) as run:
            ended = loop.run_in_executor(None, run.run)
            try:
                await asyncio.shield(ended)
            except asyncio.CancelledError:
                run.stop()
                await ended
                raise

    def stop(self) -> None:
        """Has the run end, from any thread. If the first run has yet to begin, it will return at once."""
        self._was_stopped_early = not self._has_run
        if self._run is not None:
            self._run.stop()

    def _settings(self, drain: bool) -> Settings:
        concurrency = _checks.whole_number("concurrency", self.concurrency, 1, 1_000_000)
        return Settings(concurrency, _times.seconds("grace", self.grace), drain)

    @contextmanager
    def _running(
        self, drain: bool, queues: Sequence[str] | None, loop: asyncio.AbstractEventLoop | None
    ) -> Iterator[Run]:
        if self._run is not None:
            raise Invalid("this worker is running already")
        name = self.name or f"{socket.gethostname()}-{os.getpid()}"
        source = Source(self._servers, self._handlers.to_serve(queues), name, self._lanes)
        self._run = Run(source, self._handlers, self._settings(drain), loop)
        self._has_run = True
        try:
            if self._was_stopped_early:
                self._was_stopped_early = False
                self._run.stop()
            yield self._run
        finally:
            self._run = None


def _need_queue(queue: object, decorator: str) -> None:
    if not isinstance(queue, str):
        raise Invalid(f'queue: name it, as in @worker.{decorator}("mail")')
