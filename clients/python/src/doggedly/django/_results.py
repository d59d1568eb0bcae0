"""How a task's call becomes a message, and a message a `TaskResult`.

The message's `type` is the task's path, and its `dedup_key` is the result's id, which is needed before the message has
an id of its own.
"""

from __future__ import annotations

import math
import re
from datetime import datetime
from typing import Any

from django.conf import settings
from django.utils import timezone

from .._message import Message
from .._record import Record
from .._times import parse_time
from ._framework import Task, TaskError, TaskResult, TaskResultStatus

_STATUSES = {
    "leased": TaskResultStatus.RUNNING,
    "done": TaskResultStatus.SUCCESSFUL,
    "dead": TaskResultStatus.FAILED,
    "cancelled": TaskResultStatus.FAILED,
}


def message_of(result: TaskResult[Any]) -> Message:
    task = result.task
    run_at = task.run_after
    if run_at is not None and timezone.is_naive(run_at):
        run_at = timezone.make_aware(run_at)
    assert result.enqueued_at is not None
    body = {
        "args": result.args,
        "kwargs": result.kwargs,
        "priority": task.priority,
        "enqueued_at": result.enqueued_at.isoformat(),
    }
    # Django's priorities go to 100, and ours to 10. Rounding away from 0 keeps each apart from the default.
    priority = int(math.copysign(math.ceil(abs(task.priority) / 10), task.priority))
    return Message(body, type=task.module_path, dedup_key=result.id, priority=priority or None, run_at=run_at)


def waiting(task: Task[..., Any], id: str, body: dict[str, Any]) -> TaskResult[Any]:
    """The result of a call that no worker has had."""
    enqueued_at = body.get("enqueued_at")
    return TaskResult(
        task=task.using(priority=body.get("priority")),
        id=id,
        status=TaskResultStatus("READY"),
        enqueued_at=datetime.fromisoformat(enqueued_at) if enqueued_at else None,
        started_at=None,
        last_attempted_at=None,
        finished_at=None,
        args=body.get("args", []),
        kwargs=body.get("kwargs", {}),
        backend=task.backend,
        errors=[],
        worker_ids=[],
    )


def of_record(task: Task[..., Any], id: str, record: Record) -> TaskResult[Any]:
    result = waiting(task, id, record.body)
    starts = [_time(attempt["at"]) for attempt in record.history]
    result.worker_ids.extend(attempt.get("worker", "") for attempt in record.history)
    if record.state == "leased":
        result.worker_ids.append(record.fields.get("worker", ""))
    for attempt in record.history:
        if attempt["outcome"] not in ("done", "not_ready") and "error" in attempt:
            result.errors.append(_error(attempt["error"]))
    change(
        result,
        status=_STATUSES.get(record.state, TaskResultStatus.READY),
        started_at=starts[0] if starts else None,
        last_attempted_at=starts[-1] if starts else None,
        finished_at=_time(record.fields["ended_at"]) if record.has_ended else None,
        _return_value=record.result,
    )
    return result


def change(result: TaskResult[Any], **fields: object) -> None:
    """A result is frozen, and Django's own back ends change one in this way."""
    for name, value in fields.items():
        object.__setattr__(result, name, value)


def _time(text: str) -> datetime:
    time = parse_time(text)
    return time if settings.USE_TZ else timezone.make_naive(time)


def _error(text: str) -> TaskError:
    """The worker's error begins with the exception's class, and has its traceback after an empty line."""
    named = re.match(r"([\w.]+)(:|\n\n)", text)
    path = named[1] if named and "\n\n" in text else "Exception"
    return TaskError(exception_class_path=path if "." in path else f"builtins.{path}", traceback=text)
