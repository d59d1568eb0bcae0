import asyncio
import subprocess
import sys
import textwrap

import pytest

import doggedly
import doggedly.testing

worker = doggedly.Worker(concurrency=2)


@worker.task("images", priority=3)
def resize(path: str, width: int = 100) -> str:
    """Makes it smaller."""
    return f"{path}@{width} in {doggedly.current_job().queue}"


@worker.task("images", type="images.count")
async def count(*paths: str) -> int:
    return len(paths)


def test_a_call_travels_through_the_server_and_its_result_comes_back(doggedly_server):
    sent = resize.send("a.png", width=640)
    counted = asyncio.run(count.options(tag="t").send_async("a", "b"))
    foreign = doggedly_server.client.send("images", [1], type="resize")
    worker.run(drain=True)
    assert sent.result(0) == "a.png@640 in images"
    assert asyncio.run(counted.result_async(0)) == 2
    record = doggedly_server.client.message("images", sent.id)
    assert (record.type, record.priority, record.body) == ("resize", 3, {"args": ["a.png"], "kwargs": {"width": 640}})
    assert doggedly_server.client.message("images", foreign.id).dead_reason == "rejected"


def test_a_task_is_still_its_function():
    assert (resize.__name__, resize.__doc__, asyncio.run(count("a"))) == ("resize", "Makes it smaller.", 1)


def test_wrong_arguments_are_refused_at_the_send(doggedly_sent):
    with pytest.raises(TypeError, match="resize: missing a required argument: 'path'"):
        resize.send()
    with pytest.raises(doggedly.Invalid, match="can't be JSON"):
        resize.send(object())
    with pytest.raises(doggedly.Invalid, match="countdown: no such option"):
        resize.options(countdown=5)
    assert doggedly_sent == []


def test_a_recording_has_what_every_way_of_sending_would_have_sent(doggedly_sent):
    body = {"items": (1,)}
    doggedly.Client().send("a", body, type="t")
    body["items"] = "changed later"
    asyncio.run(doggedly.AsyncClient().send("b", b"bytes"))
    doggedly.outbox.send(None, "c", "text", order_key="k")
    resize.options(delay="5s", connection=None).send("a.png")
    assert [(each.queue, each.body, each.type, each.by_outbox) for each in doggedly_sent] == [
        ("a", {"items": [1]}, "t", False),
        ("b", b"bytes", None, False),
        ("c", "text", None, True),
        ("images", {"args": ["a.png"], "kwargs": {}}, "resize", True),
    ]
    assert doggedly_sent[3].message.delay == "5s"


def test_a_handler_can_be_called_with_a_made_up_job():
    job = doggedly.testing.job({"to": "ada"}, type="welcome", deliveries=2)
    job.progress(50)
    assert (job.body, job.type, job.deliveries, job.last_progress) == ({"to": "ada"}, "welcome", 2, 50)


def test_a_server_that_does_not_start_says_why():
    with pytest.raises(doggedly.DoggedlyError, match="unknown field `nonsense`"):
        doggedly.testing.Server("nonsense = 1")


def test_a_type_checker_sees_a_tasks_arguments_and_its_result(tmp_path):
    program = """
        import doggedly
        worker = doggedly.Worker()

        @worker.task("images")
        def resize(path: str, width: int) -> str: return path

        @worker.task("images")
        async def count(path: str) -> int: return 1

        name: str = resize.options(delay="5s").send("a.png", 640).result()
        number: int = count.send("a.png").result()
        async def direct() -> int: return await count("a.png")
        resize.send("a.png", "wide")  # wrong
        resize.options(connection=object()).send("a.png")  # wrong
        resize.options(priority="high")  # wrong
        number = resize.send("a.png", 640).result()  # wrong
        doggedly.Client().send("q", 1, dedupe_key="k")  # wrong
    """
    lines = textwrap.dedent(program).splitlines()
    (tmp_path / "program.py").write_text("\n".join(lines))
    command = [sys.executable, "-m", "mypy", "--strict", "program.py"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    found = {int(line.split(":")[1]) for line in said.splitlines() if ": error:" in line}
    assert found == {number for number, line in enumerate(lines, 1) if line.endswith("# wrong")}, said
