"""Sends or drains with the package `doggedly`."""

import doggedly
from measuring import BODY, PORT, STEP, THREADS, Tally, send_all

worker = doggedly.Worker(f"http://127.0.0.1:{PORT}", concurrency=THREADS)
tally = Tally()


@worker.task("q0")
def nothing(text: str) -> None:
    tally.count()


if STEP == "send":
    send_all(lambda: nothing.send(BODY))
else:
    worker.run(drain=True)
