"""Functions that are called through a queue, with arguments that type checkers see."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Protocol, TypeVar, overload

from . import outbox
from ._async_client import AsyncClient
from ._client import Client
from ._message import MessageOptions, Sent
from ._outcomes import Rejected
from ._times import Duration
from ._worker.job import Job
from .errors import Invalid

if TYPE_CHECKING:
    from typing_extensions import Unpack

P = ParamSpec("P")
R = TypeVar("R")


@dataclasses.dataclass(frozen=True)
class Route:
    """Where a task's messages go, and with which options."""

    client: Client
    async_client: AsyncClient
    queue: str
    options: MessageOptions

    def with_options(self, options: MessageOptions) -> Route:
        merged = self.options.copy()
        if options.get("run_at") is not None:
            merged.pop("delay", None)
        merged.update(options)
        return dataclasses.replace(self, options=merged)


class SentTask(Generic[R]):
    """A call of a task that is on the server's disk."""

    def __init__(self, route: Route, sent: Sent) -> None:
        self._route = route
        self.queue = route.queue
        self.id = sent.id
        self.state = sent.state
        self.duplicate = sent.duplicate
        self.replaced = sent.replaced

    def result(self, timeout: Duration | None = None) -> R:
        """What the function has returned, after its way through JSON. See `Client.result`."""
        result: R = self._route.client.result(self.queue, self.id, timeout)
        return result

    async def result_async(self, timeout: Duration | None = None) -> R:
        result: R = await self._route.async_client.result(self.queue, self.id, timeout)
        return result

    def __repr__(self) -> str:
        return f"<SentTask {self.id} of {self.queue}>"


class _Caller(Generic[P]):
    def __init__(self, signature: inspect.Signature, route: Route) -> None:
        self._signature = signature
        self._route = route

    def _body(self, args: tuple[object, ...], kwargs: dict[str, object]) -> dict[str, object]:
        try:
            self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self._route.options['type']}: {error}") from None
        return {"args": args, "kwargs": kwargs}


class Sending(_Caller[P], Generic[P, R]):
    """Sends calls of a task to the server."""

    def send(self, /, *args: P.args, **kwargs: P.kwargs) -> SentTask[R]:
        """Has a worker call the function with these arguments."""
        route = self._route
        return SentTask(route, route.client.send(route.queue, self._body(args, kwargs), **route.options))

    async def send_async(self, /, *args: P.args, **kwargs: P.kwargs) -> SentTask[R]:
        route = self._route
        return SentTask(route, await route.async_client.send(route.queue, self._body(args, kwargs), **route.options))


class SendingInTransaction(_Caller[P]):
    """Sends calls of a task through the outbox. A message gets its id only after the commit, so these return none."""

    def __init__(self, signature: inspect.Signature, route: Route, connection: object) -> None:
        super().__init__(signature, route)
        self._connection = connection

    def send(self, /, *args: P.args, **kwargs: P.kwargs) -> None:
        """Has a worker call the function with these arguments, if the connection's transaction commits."""
        outbox.send(self._connection, self._route.queue, self._body(args, kwargs), **self._route.options)

    async def send_async(self, /, *args: P.args, **kwargs: P.kwargs) -> None:
        await outbox.send_async(self._connection, self._route.queue, self._body(args, kwargs), **self._route.options)


_NO_CONNECTION = object()


class Task(Sending[P, R]):
    """A function that a worker calls for each `send`. Calling the task itself runs the function here and now."""

    def __init__(self, function: Callable[P, Any], route: Route) -> None:
        functools.update_wrapper(self, function, updated=())
        super().__init__(inspect.signature(function), route)
        self._function = function

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = self._function(*args, **kwargs)
        return result

    @overload
    def options(self, **options: Unpack[MessageOptions]) -> Sending[P, R]: ...
    @overload
    def options(self, *, connection: object, **options: Unpack[MessageOptions]) -> SendingInTransaction[P]: ...
    def options(
        self, *, connection: object = _NO_CONNECTION, **options: Unpack[MessageOptions]
    ) -> Sending[P, R] | SendingInTransaction[P]:
        """Gives the next send the options of a `Message`. With `connection`, it goes through the outbox."""
        if unknown := options.keys() - MessageOptions.__annotations__.keys():
            raise Invalid(f"{unknown.pop()}: no such option; there are {', '.join(MessageOptions.__annotations__)}")
        route = self._route.with_options(options)
        if connection is _NO_CONNECTION:
            return Sending(self._signature, route)
        return SendingInTransaction(self._signature, route, connection)

    def handle(self, job: Job) -> Any:
        """Calls the function with a job's arguments."""
        body = job.body
        if not isinstance(body, dict) or not body.keys() <= {"args", "kwargs"}:
            raise Rejected('the body of a task is {"args": [...], "kwargs": {...}}')
        return self._function(*body.get("args", ()), **body.get("kwargs", {}))

    async def handle_async(self, job: Job) -> Any:
        return await self.handle(job)


if TYPE_CHECKING:

    class AsyncTask(Task[P, R]):
        """How type checkers see the task of an `async def`: calling it gives a coroutine, and its result is no such."""

        def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, R]: ...  # type: ignore[override]


class TaskDecorator(Protocol):
    @overload
    def __call__(self, function: Callable[P, Coroutine[Any, Any, R]], /) -> AsyncTask[P, R]: ...
    @overload
    def __call__(self, function: Callable[P, R], /) -> Task[P, R]: ...
