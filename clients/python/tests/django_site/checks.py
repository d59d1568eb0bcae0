"""Runs in a process of its own, since Django's settings are global. Its argument names the check."""

import subprocess
import sys
import time
from contextlib import suppress
from datetime import timedelta

import django
import pytest
from django.db import connection, transaction
from django.utils import timezone

import doggedly

django.setup()

from shop.models import Order  # noqa: E402
from shop.tasks import confirm, count, flaky  # noqa: E402

from doggedly.django._framework import TaskResultDoesNotExist  # noqa: E402


def wait_for_the_sweep():
    with connection.cursor() as cursor:
        while cursor.execute("SELECT 1 FROM doggedly.outbox").fetchall():
            time.sleep(0.01)


def transactions():
    with connection.schema_editor() as editor:
        editor.create_model(Order)
    with suppress(ZeroDivisionError), transaction.atomic():
        undone = confirm.enqueue(Order.objects.create(item="undone").id)
        doggedly.outbox.send(connection, "plain", "undone")
        raise ZeroDivisionError
    with transaction.atomic():
        kept = confirm.enqueue(order_id=Order.objects.create(item="a kettle").id)
        doggedly.outbox.send(connection, "plain", "kept")
        kept.refresh()
        assert kept.status == "READY"
    counted = count.enqueue()
    later = count.using(run_after=timezone.now() + timedelta(days=1), priority=-100).enqueue()
    wait_for_the_sweep()
    subprocess.run([sys.executable, "-m", "django", "doggedly_worker", "--drain", "--processes", "2"], check=True)

    for result in (kept, counted, later):
        result.refresh()
    assert (kept.return_value, kept.attempts, counted.return_value) == ("confirmed a kettle", 1, 1)
    assert kept.enqueued_at <= kept.started_at <= kept.finished_at
    assert (later.status, count.get_result(later.id).task.priority) == ("READY", -100)
    for id in (undone.id, "nonsense"):
        with pytest.raises(TaskResultDoesNotExist):
            confirm.get_result(id)
    get = doggedly.Client().request
    assert [each["body"] for each in get("GET", "/v1/queues/plain/messages")["messages"]] == ["kept"]
    assert get("GET", "/v1/queues/mail/messages?state=done")["messages"][0]["priority"] == 1


def failures():
    recovered, dead = flaky.enqueue(1), flaky.enqueue(2)
    client = doggedly.Client()
    unknown = [client.send("default", {}, type=path).id for path in ("shop.tasks.newer", "os.abort", "this.s", None)]
    client.request("PATCH", "/v1/queues/default", {"retry": {"not_ready": {"base": "1h"}}})
    wait_for_the_sweep()
    doggedly.django.worker().run(drain=True)

    recovered.refresh()
    dead.refresh()
    assert (recovered.return_value, recovered.attempts) == (recovered.id, 2)
    assert (dead.status, [error.exception_class for error in dead.errors]) == ("FAILED", [KeyError, KeyError])
    assert 'raise KeyError("not yet")' in dead.errors[0].traceback
    assert [client.message("default", id).history[0]["outcome"] for id in unknown] == ["not_ready"] * 4
    assert "this" not in sys.modules


globals()[sys.argv[1]]()
