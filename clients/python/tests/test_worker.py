"""What is particular to Python. The scenarios that all clients share are in `crates/doggedly/tests/product/clients`."""

import asyncio
import multiprocessing
import signal
import sys
import threading
import urllib.request

import pytest
from conftest import jobs_of, running, until

import doggedly
import doggedly.testing
from doggedly import Message


@pytest.fixture
def doggedly_config():
    return "[defaults.'*']\nmax_failures = 1\n[queues.twice]\nmax_failures = 2\nretry.failed.base = 0"


def fail(error):
    raise error


def deep(depth):
    return deep(depth - 1) if depth else fail(KeyError("the cause"))


def test_each_way_that_a_handler_ends_has_its_outcome_and_none_ends_the_worker(client):
    cases = [
        (lambda: None, "done", ""),
        (lambda: 1 / 0, "failed", "ZeroDivisionError: division by zero\n\nTraceback"),
        (lambda: sys.exit(3), "failed", "SystemExit: 3"),
        (lambda: fail(KeyboardInterrupt()), "failed", "KeyboardInterrupt"),
        (lambda: fail(asyncio.CancelledError()), "failed", "CancelledError"),
        (lambda: fail(ValueError("\ud800\0" + "x" * 40_000_000)), "failed", "ValueError: \\ud800"),
        (lambda: object(), "failed", "Invalid: result: it can't be JSON"),
        (lambda: "x" * (64 << 10), "failed", "TooLarge: result: 65538 bytes of JSON is more than the limit of 64 KiB"),
        (lambda: fail(doggedly.Rejected("never")), "rejected", "never"),
        (lambda: fail(doggedly.NotReady(retry_after="1h")), "not_ready", ""),
        (lambda: fail(doggedly.Busy("slow down", retry_after=3600)), "busy", "slow down"),
        (lambda: fail(doggedly.Contended()), "contended", ""),
        (lambda: doggedly.ACCEPTED, "accepted", ""),
    ]
    worker = doggedly.Worker(concurrency=3)
    worker.handler("threads")(lambda job: cases[job.body][0]())

    @worker.handler("tasks")
    async def handle(job):
        return cases[job.body][0]()

    with running(worker):
        for queue in ("threads", "tasks"):
            for number, (_, outcome, words) in enumerate(cases):
                id = client.send(queue, number, lane=str(number)).id
                attempt = until(lambda queue=queue, id=id: client.message(queue, id).history)[0]
                assert (attempt["outcome"], words in attempt.get("error", "")) == (outcome, True), attempt
    assert client.request("GET", "/v1/queues/tasks/lanes")["lanes"][0]["counts"]["leased"] == 0


def test_a_long_traceback_keeps_its_cause_and_its_last_frames(client):
    id = client.send("q", 1).id
    worker = doggedly.Worker()
    frames = {"deep": deep}
    for number in range(100):
        exec(f"def f{number}(n): return {f'f{number - 1}' if number else 'deep'}(n)", frames)
    worker.handler("q")(lambda job: frames["f99"](1))
    worker.run(drain=True)
    error = client.message("q", id).last_error
    assert error.startswith("KeyError: 'the cause'")
    assert error.endswith("raise error")


def test_the_most_specific_handler_gets_each_message(client):
    worker = doggedly.Worker()
    handlers = [("img-a", "crop"), ("img-a", None), ("img-*", "crop"), ("i*", None)]
    for number, (queue, type) in enumerate(handlers):
        worker.handler(queue, type=type)(lambda job, number=number: number)
    with pytest.raises(doggedly.Invalid, match="has a handler for 'crop' already"):
        worker.handler("img-a", type="crop")(print)
    messages = [("img-a", "crop"), ("img-a", "other"), ("img-b", "crop"), ("img-b", None)]
    ids = [(queue, client.send(queue, "", type=type).id) for queue, type in messages]
    client.send("other", "")
    worker.run(drain=True)
    assert [client.result(queue, id, 0) for queue, id in ids] == [0, 1, 2, 3]


def test_a_body_that_python_can_not_read_fails_alone(doggedly_server, client):
    def post(path, body, content_type="application/json"):
        request = urllib.request.Request(
            f"{doggedly_server.url}/v1/queues/q/{path}", body, {"content-type": content_type}
        )
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()

    nested = b"[" * 100_000 + b"]" * 100_000
    post("messages", b'{"messages": [{"body": %s}, {"body": {"n": 1.10 }}]}' % nested)
    post("send", b"{cut off")
    post("send", b'\xef\xbb\xbf{"marked": true}', "Application/Problem+JSON; charset=utf-8")
    seen = []
    worker = doggedly.Worker(concurrency=4)
    worker.handler("q")(lambda job: seen.append((job.raw, job.body)))
    worker.run(drain=True)
    assert dict(seen) == {b'{"n": 1.10 }': {"n": 1.1}, b'\xef\xbb\xbf{"marked": true}': {"marked": True}}
    causes = client.request("GET", "/v1/queues/q/causes")["causes"]
    assert [cause["cause"].split(":")[0] for cause in causes] == ["the body can't be read as JSON"] * 2


@pytest.mark.parametrize("is_async", [False, True])
def test_progress_reaches_the_next_delivery_though_the_handler_fails_at_once(client, is_async):
    def handle(job):
        if job.last_progress is None:
            with pytest.raises(doggedly.TooLarge, match="progress"):
                job.progress("x" * 4096)
            job.progress({"page": 1})
            job.progress({"page": 2})
            raise doggedly.Failed
        return job.last_progress

    async def handle_async(job):
        return handle(job)

    worker = doggedly.Worker()
    worker.handler("twice")(handle_async if is_async else handle)
    id = client.send("twice", 1).id
    worker.run(drain=True)
    assert client.result("twice", id, 0) == {"page": 2}


def test_progress_is_stored_when_the_call_returns_or_has_been_awaited(client):
    worker = doggedly.Worker()

    @worker.handler("q", type="thread")
    def on_thread(job):
        job.progress(1)
        return client.message("q", job.id).progress

    @worker.handler("q", type="task")
    async def as_task(job):
        await job.progress(2)
        return client.message("q", job.id).progress

    sent = client.send_many("q", [Message("", type="thread"), Message("", type="task")])
    worker.run(drain=True)
    assert [client.result("q", each.id, 0) for each in sent] == [1, 2]


def test_within_an_application_it_runs_on_that_loop_and_a_cancel_hands_its_work_back(client):
    async def main():
        worker = doggedly.Worker(grace=0)
        started, cleaned_up = asyncio.Event(), asyncio.Event()

        @worker.handler("q")
        async def handle(job):
            started.set()
            try:
                await asyncio.Future()
            finally:
                cleaned_up.set()

        task = asyncio.create_task(worker.run_async())
        await started.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        await cleaned_up.wait()

    id = client.send("q", 1).id
    asyncio.run(main())
    record = client.message("q", id)
    assert (record.state, record.failures) == ("ready", 0)


def test_an_event_loop_that_shuts_down_costs_its_jobs_no_failure(client):
    async def main():
        started = asyncio.Event()
        worker = doggedly.Worker()

        @worker.handler("q")
        async def handle(job):
            started.set()
            await asyncio.Future()

        task = asyncio.create_task(worker.run_async())
        await started.wait()
        return task

    id = client.send("q", 1).id
    asyncio.run(main())
    record = client.message("q", id)
    assert (record.state, record.failures) == ("ready", 0)


def test_a_process_that_a_handler_has_forked_ends_on_sigterm(client):
    worker = doggedly.Worker()
    forking = multiprocessing.get_context("fork")

    def wait_for_a_signal(is_waiting):
        is_waiting.set()
        threading.Event().wait(60)

    @worker.handler("q")
    def handle(job):
        is_waiting = forking.Event()
        child = forking.Process(target=wait_for_a_signal, args=[is_waiting])
        child.start()
        is_waiting.wait()
        child.terminate()
        child.join()
        return child.exitcode

    id = client.send("q", 1).id
    worker.run(drain=True)
    assert client.result("q", id) == -signal.SIGTERM


def test_an_outcome_with_its_own_init_is_reported(client):
    class Refused(doggedly.Rejected):
        def __init__(self, host):
            self.host = host

    worker = doggedly.Worker()

    @worker.handler("q")
    def handle(job):
        raise Refused("a")

    id = client.send("q", 1).id
    worker.run(drain=True)
    assert client.message("q", id).dead_reason == "rejected"


def test_it_takes_only_its_lanes_or_its_chosen_queues(client):
    client.send_many("q", [Message(lane, lane=lane) for lane in "abc"])
    assert sorted(job.body for job in jobs_of("q", lanes=["a", "c"])) == ["a", "c"]
    client.send("other", "x")
    seen = []
    worker = doggedly.Worker()
    worker.handler("*")(lambda job: seen.append(job.body))
    worker.run(drain=True, queues=["other"])
    assert seen == ["x"]


def test_a_worker_that_can_not_work_says_why_and_leaves_no_thread(client):
    threads = threading.active_count()
    client.request("PUT", "/v1/queues/pushed", {"sink": {"url": "http://127.0.0.1:9"}})
    with pytest.raises(doggedly.Conflict, match="has a sink"):
        jobs_of("pushed")
    with pytest.raises(doggedly.Invalid, match="no handler"):
        doggedly.Worker().run()
    with pytest.raises(doggedly.Invalid, match="concurrency: 0"):
        doggedly.Worker(concurrency=0)
    with pytest.raises(doggedly.Invalid, match=r"@worker.task\("):
        doggedly.Worker().task(print)
    until(lambda: threading.active_count() <= threads)


def test_follow_ups_are_sent_once_by_the_delivery_that_is_done_and_a_drain_runs_them(client):
    worker = doggedly.Worker(concurrency=4)
    seen = []

    @worker.handler("twice")
    def first(job):
        job.then("next", {"try": job.deliveries}, type="second")
        job.then("next", b"\xff")
        if job.deliveries == 1:
            raise KeyError

    @worker.handler("next")
    def second(job):
        seen.append((job.body, job.source))

    id = client.send("twice", 1).id
    worker.run(drain=True)
    source = {"queue": "twice", "id": id}
    assert sorted(seen, key=str) == [(b"\xff", source), ({"try": 2}, source)]


def test_a_follow_up_that_the_server_refuses_fails_its_job_and_large_ones_share_no_request(client):
    worker = doggedly.Worker(concurrency=8)

    @worker.handler("q")
    def handle(job):
        for _ in range(job.body["count"]):
            job.then("next", "x" * job.body["size"])

    too_long = client.send("q", {"count": 1, "size": 2 << 20}).id
    too_many = client.send("q", {"count": 1001, "size": 1}).id
    client.send_many("q", [Message({"count": 7, "size": 1 << 20})] * 6)
    worker.run(drain=True)
    assert "then[0].body: 2097152 bytes" in client.message("q", too_long).last_error
    assert "may have 1000 follow-ups" in client.message("q", too_many).last_error
    until(lambda: client.request("GET", "/v1/queues/next")["counts"]["ready"] == 42)


def test_a_handlers_follow_ups_can_be_looked_at_with_no_server():
    job = doggedly.testing.job("x")
    job.then("mail", {"to": "ada"}, priority=3)
    [follow_up] = doggedly.testing.follow_ups(job)
    assert (follow_up.queue, follow_up.body, follow_up.priority) == ("mail", {"to": "ada"}, 3)
