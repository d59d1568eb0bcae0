"""A worker for Django's tasks."""

from __future__ import annotations

import traceback
from collections.abc import Sequence
from functools import partial
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.db import close_old_connections
from django.utils import timezone

from .._outcomes import Outcome
from .._worker.job import Job
from .._worker.worker import Worker
from . import _results
from ._backend import Backend
from ._finding import find_task
from ._framework import TaskContext, TaskError, TaskResult, TaskResultStatus, normalize_json, signals, task_backends


def worker(alias: str = "default", queues: Sequence[str] | None = None) -> Worker:
    """A worker for one of `TASKS`. It serves that back end's `QUEUES`, unless it is given others."""
    backend = task_backends[alias]
    if not isinstance(backend, Backend):
        raise ImproperlyConfigured(f"the BACKEND of TASKS[{alias!r}] is not doggedly.django.Backend")
    names = queues or sorted(backend.queues)
    if not names:
        raise ImproperlyConfigured(f"TASKS[{alias!r}] has no QUEUES; name those to serve with --queue")
    made = Worker(backend.options.get("url"), backend.options.get("token"))
    for name in names:
        made.handler(name)(partial(_handle, alias, made))
    return made


def _handle(alias: str, worker: Worker, job: Job) -> Any:
    task = find_task(job.type)
    result = _results.waiting(task.using(queue_name=job.queue, backend=alias), job.dedup_key or job.id, job.body)
    now = timezone.now()
    _results.change(result, status=TaskResultStatus.RUNNING, started_at=now, last_attempted_at=now)
    # Django counts the attempts by this list.
    result.worker_ids.extend([worker.name or ""] * job.deliveries)

    # As around a request, so that a thread keeps no connection that is broken or too old.
    close_old_connections()
    try:
        return _call(result)
    finally:
        close_old_connections()


def _call(result: TaskResult[Any]) -> Any:
    signals.task_started.send(Backend, task_result=result)
    context = [TaskContext(task_result=result)] if result.task.takes_context else []
    try:
        value = normalize_json(result.task.call(*context, *result.args, **result.kwargs))
    except Outcome:
        raise
    except BaseException as error:
        path = f"{type(error).__module__}.{type(error).__qualname__}"
        result.errors.append(TaskError(exception_class_path=path, traceback=traceback.format_exc()))
        _results.change(result, status=TaskResultStatus.FAILED, finished_at=timezone.now())
        signals.task_finished.send(Backend, task_result=result)
        raise
    _results.change(result, status=TaskResultStatus.SUCCESSFUL, finished_at=timezone.now(), _return_value=value)
    # A receiver's failure must not have the task run again.
    signals.task_finished.send_robust(Backend, task_result=result)
    return value
