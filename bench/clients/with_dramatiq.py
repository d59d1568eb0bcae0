"""Sends or drains with Dramatiq on Redis, which keep their defaults."""

import dramatiq
from dramatiq.brokers.redis import RedisBroker

from measuring import BODY, PORT, STEP, THREADS, Tally, send_all

broker = RedisBroker(host="127.0.0.1", port=PORT)  # type: ignore[no-untyped-call]
tally = Tally()


@dramatiq.actor(broker=broker)
def nothing(text: str) -> None:
    tally.count()


if STEP == "send":
    send_all(lambda: nothing.send(BODY))
else:
    worker = dramatiq.Worker(broker, worker_threads=THREADS)
    broker.emit_after("process_boot")
    worker.start()
    tally.has_all.wait()
    worker.stop()
