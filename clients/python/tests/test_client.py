import asyncio
import json
import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone

import pytest
from conftest import jobs_of, until
from mock_server import mock_server, pass_on

import doggedly
import doggedly.testing
from doggedly import Message

BODIES = [{"n": 2**80, "é": [None, 1.5]}, "text", '{"text that looks like": "JSON"}', b"\xff\0", b"text", 7, None, ""]


def test_a_body_arrives_as_it_was_sent(client):
    client.send_many("q", [Message(body) for body in BODIES])
    jobs = jobs_of("q")
    assert [job.body for job in jobs] == BODIES
    assert jobs[0].raw == '{"n":1208925819614629174706176,"é":[null,1.5]}'.encode()


def test_every_option_reaches_the_server(client):
    later = datetime(2100, 1, 1, 1, tzinfo=timezone(timedelta(hours=1)))
    labels = {"type": "t", "lane": "l", "order_key": "o", "dedup_key": "d", "tag": "g"}
    others = {"priority": -3, "headers": {"a": "b"}, "max_failures": "unlimited", "weight": 2, "size": 9}
    sent = client.send("q", 1, run_at=later, expires_at="2101-01-01T00:00:00Z", **labels, **others)
    assert (sent.state, sent.duplicate) == ("scheduled", False)
    expected = labels | others | {"run_at": "2100-01-01T00:00:00Z", "expires_at": "2101-01-01T00:00:00Z"}
    assert client.message("q", sent.id).fields.items() >= expected.items()

    assert client.send("q", 2, dedup_key="d") == doggedly.Sent(sent.id, "scheduled", duplicate=True)
    assert client.send("q", 3, dedup_key="d", on_duplicate="replace", delay="1h 30m").replaced
    assert client.message("q", sent.id).body == 3
    assert client.cancel("q", dedup_key="d") == 1


circular = []
circular.append(circular)


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (Message({"at": datetime.now(timezone.utc)}), "body: it can't be JSON: Object of type datetime"),
        (Message(float("nan")), "body: it can't be JSON"),
        (Message(circular), "body: it can't be JSON: Circular"),
        (Message("\ud800"), "body: it can't be JSON"),
        (Message(1, priority=11), "priority: 11 is not a whole number between -10 and 10"),
        (Message(1, tag=7), "tag: 7 is not text"),
        (Message(1, lane="a\nb"), "lane: .* has a control character"),
        (Message(1, delay="soon"), "delay: 'soon' is not a duration"),
        (Message(1, delay=-1), "delay: -1 is not a duration"),
        (Message(1, run_at=datetime.fromisoformat("2030-01-01")), "run_at: .* is not a time with its zone"),
        (Message(1, on_duplicate="replace"), "on_duplicate: replace needs a dedup_key"),
        (Message(1, headers={"a": "b\r\nc: d"}), "headers.a: it is not text on one line"),
        ({"body": 1}, "write Message"),
    ],
)
def test_a_bad_message_is_named_before_any_server_is_asked(message, words):
    with pytest.raises(doggedly.Invalid, match=words):
        doggedly.Client().send_many("q", [message])


def test_each_message_of_a_batch_gets_its_own_result(client):
    client.request("PUT", "/v1/queues/q", {"limits": {"messages": 2}})
    bodies = ["first", "x" * (1 << 20 | 1), {1}, "second", "too many"]
    with pytest.raises(doggedly.BatchError, match=r"3 of 5 .* at 1: body") as caught:
        client.send_many("q", [Message(body) for body in bodies])
    kinds = [doggedly.Sent, doggedly.TooLarge, doggedly.Invalid, doggedly.Sent, doggedly.QueueFull]
    assert [type(result) for result in caught.value.results] == kinds
    assert [job.body for job in jobs_of("q")] == ["first", "second"]
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_more_messages_and_more_bytes_than_one_request_takes_keep_their_order(client):
    bodies = [*range(2500), *(str(number).ljust(1 << 20) for number in range(34))]
    sent = client.send_many("q", (Message(body) for body in bodies))
    assert [int(each.id.split("-")[1], 16) for each in sent] == list(range(len(bodies)))


def test_a_wrong_token_or_no_server_says_so():
    with pytest.raises(doggedly.Unreachable, match=r"no server answers at http://127.0.0.1:.*refused"):
        doggedly.Client().send("q", 1)
    with pytest.raises(doggedly.Invalid, match="url") as caught:
        doggedly.Client("http://user:secret@127.0.0.1")
    assert "secret" not in str(caught.value)
    with doggedly.testing.Server("[[tokens]]\ntoken = 'a-token-for-sending'\nscopes = ['send']") as server:
        with pytest.raises(doggedly.Unauthorized, match="token"):
            doggedly.Client(server.url, "wrong").send_many("q", [Message(1), Message(2)])
        sender = doggedly.Client(server.url, "a-token-for-sending\n")
        with pytest.raises(doggedly.Forbidden, match="read"):
            sender.result("q", sender.send("q", 1).id)


def test_what_is_no_doggedly_is_told_apart_from_a_later_one():
    replies = {
        "page": (200, b"<html>"),
        "later": (200, b'{"results": [{"id": "1", "state": "parked", "duplicate": false, "new": 1}]}'),
        "frozen": (409, b'{"error": {"code": "frozen", "message": "not now"}}'),
    }
    with mock_server(lambda path, _: replies[path.split("/")[3]]) as url:
        client = doggedly.Client(url)
        with pytest.raises(doggedly.UnexpectedReply, match="doesn't look like Doggedly"):
            client.send("page", 1)
        assert client.send("later", 1).state == "parked"
        with pytest.raises(doggedly.Refused, match="not now") as caught:
            client.send("frozen", 1)
        assert caught.value.code == "frozen"


def test_a_send_that_may_have_been_stored_never_ends_as_one_that_was_not():
    replies = iter([None, (409, b'{"error": {"code": "conflict", "message": "forgotten"}}')])
    bodies = []
    with (
        mock_server(lambda _, body: bodies.append(json.loads(body)) or next(replies)) as url,
        pytest.raises(doggedly.Interrupted),
    ):
        doggedly.Client(url).send("q", 1)
    first, repeat = (body["request"] for body in bodies)
    assert repeat == first | {"age": repeat["age"]}


def test_a_result_is_returned_or_the_error_says_why_there_is_none(client):
    done, dead, cancelled, waiting = client.send_many("q", [Message(n) for n in range(3)] + [Message(3, delay=999)])
    client.cancel("q", cancelled.id)
    worker = doggedly.Worker()

    @worker.handler("q")
    def handle(job):
        if job.body:
            raise doggedly.Rejected("no such mailbox")
        return {"big": 2**70}

    worker.run(drain=True)
    assert client.result("q", done.id) == {"big": 2**70}
    with pytest.raises(doggedly.JobDied, match=r"\(rejected\): no such mailbox"):
        client.result("q", dead.id)
    with pytest.raises(doggedly.JobCancelled):
        client.result("q", cancelled.id)
    with pytest.raises(TimeoutError, match="still scheduled"):
        client.result("q", waiting.id, timeout="10ms")
    with pytest.raises(doggedly.NotFound):
        client.result("q", "../../q")


def test_threads_that_send_meanwhile_share_the_next_request_and_each_gets_its_own_result(doggedly_server):
    sizes = []
    all_are_waiting = threading.Event()

    def answer(path, body):
        sizes.append(len(json.loads(body)["messages"]))
        all_are_waiting.wait()
        return pass_on(doggedly_server.url, path, body)

    with mock_server(answer) as url, ThreadPoolExecutor(20) as pool:
        client = doggedly.Client(url)
        futures = [pool.submit(client.send, "q", 0)]
        until(lambda: sizes)
        futures += [pool.submit(client.send, "q", n if n < 19 else "x" * (2 << 20)) for n in range(1, 20)]
        until(lambda: len(client._sender._lines["q"].waiting) == 19)
        all_are_waiting.set()
        assert isinstance(futures.pop().exception(), doggedly.TooLarge)
    assert sizes == [1, 19]
    assert [doggedly_server.client.message("q", each.result().id).body for each in futures] == list(range(19))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_shares_no_connection_and_no_request_number_with_its_parent(client):
    client.send("q", "before")
    children = []
    for name in "ab":
        if child := os.fork():
            children.append(child)
            continue
        try:
            for number in range(50):
                client.send("q", f"{name}{number}")
        finally:
            os._exit(0)
    for number in range(50):
        client.send("q", f"parent{number}")
    for child in children:
        os.waitpid(child, 0)
    assert len({job.body for job in jobs_of("q", concurrency=50)}) == 151


def test_tasks_share_a_request_and_one_that_is_cancelled_takes_no_other_along(doggedly_server):
    sizes = []

    def answer(path, body):
        sizes.append(len(json.loads(body)["messages"]))
        return pass_on(doggedly_server.url, path, body)

    async def send_ten(client):
        sends = [asyncio.create_task(client.send("q", number)) for number in range(10)]
        await asyncio.sleep(0)  # They join the line.
        await asyncio.sleep(0)  # Their request begins.
        sends[0].cancel()
        return await asyncio.gather(*sends[1:])

    with mock_server(answer) as url:
        client = doggedly.AsyncClient(url)
        # One client, on one event loop after another.
        sent = asyncio.run(send_ten(client)) + asyncio.run(send_ten(client))
    assert sizes == [10, 10]
    assert [doggedly_server.client.message("q", each.id).body for each in sent] == [*range(1, 10)] * 2


def test_the_async_client_has_the_same_calls(doggedly_server):
    async def main():
        worker = doggedly.Worker()
        worker.handler("q")(lambda job: doggedly.ACCEPTED if job.body == "slow" else job.body * 2)
        async with doggedly.AsyncClient() as client:
            quick, slow, later = await client.send_many("q", [Message(21), Message("slow"), Message(0, delay="1d")])
            result, _ = await asyncio.gather(client.result("q", quick.id, 60), worker.run_async(drain=True))
            assert result == 42
            assert (await client.message("q", slow.id)).state == "accepted"
            assert await client.confirm("q", slow.id) == "done"
            assert await client.cancel("q", later.id) == 1
            assert (await client.request("GET", "/v1/queues/q"))["counts"]["done"] == 2
            with pytest.raises(doggedly.Invalid, match="queue: 'a/b'"):
                await client.send("a/b", 1)

    asyncio.run(main())


def test_a_signal_handler_can_send_while_the_send_that_it_interrupts_is_under_way(client, doggedly_server):
    handled = threading.Event()

    def answer(path, body):
        if b"interrupted" in body:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
            handled.wait(60)
        return pass_on(doggedly_server.url, path, body)

    with mock_server(answer) as url:
        sender = doggedly.Client(url)
        earlier = signal.signal(signal.SIGUSR1, lambda *_: (sender.send("q", "by the handler"), handled.set()))
        try:
            sender.send("q", "interrupted")
        finally:
            signal.signal(signal.SIGUSR1, earlier)
    assert [job.body for job in jobs_of("q")] == ["by the handler", "interrupted"]


def test_a_long_wait_for_a_result_uses_up_none_of_the_patience():
    record = {"id": "1", "state": "done", "body": "x", "result": 7, "deliveries": 1, "failures": 0, "history": []}
    record |= {"created_at": "2030-01-01T00:00:00Z", "due_at": "2030-01-01T00:00:00Z"}
    replies = iter([None, (200, json.dumps(record).encode())])
    with mock_server(lambda *_: next(replies)) as url:
        assert doggedly.Client(url, patience=0).result("q", "1") == 7
