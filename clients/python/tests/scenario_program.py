"""Python's part in the scenarios that all clients share, which are in `crates/doggedly/tests/product/clients`."""

import asyncio
import sys
import time
from pathlib import Path

import doggedly

is_async = sys.argv.pop(1) == "async"


def is_held(job):
    is_released = Path("release").exists() and job.body != "stuck"
    return job.body in ("hold", "stuck", "spin") and not is_released and not job.cancelled


def begin(job):
    with Path("started").open("a") as started:
        started.write(f"{job.id}\n")
    if job.body == "fail":
        raise RuntimeError("it went wrong")
    while job.body == "spin" and is_held(job):
        pass


def handle(job):
    begin(job)
    while is_held(job):
        time.sleep(0.01)


async def handle_async(job):
    begin(job)
    while is_held(job):
        await asyncio.sleep(0.01)


def work(concurrency, grace, until):
    worker = doggedly.Worker(concurrency=int(concurrency), grace=grace)
    for queue in ("a", "b"):
        worker.handler(queue, type="known")(handle_async if is_async else handle)
    worker.run(drain=until == "drained")


async def send_each(count):
    client = doggedly.AsyncClient()
    return await asyncio.gather(*(client.send("a", number) for number in range(count)))


def send(count):
    if is_async:
        sent = asyncio.run(send_each(int(count)))
    else:
        sent = doggedly.Client().send_many("a", [doggedly.Message(number) for number in range(int(count))])
    print(*(each.id for each in sent), sep="\n")


{"work": work, "send": send}[sys.argv[1]](*sys.argv[2:])
