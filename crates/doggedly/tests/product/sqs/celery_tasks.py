"""Three tasks, each of which writes one line. `manual` is the sample of the manual's page on SQS."""

import os
import time
from pathlib import Path

from manual import app


def report(line):
    with Path(os.environ["RESULTS"]).open("a") as results:
        print(line, file=results)


@app.task
def add(a, b):
    report(f"added {a + b}")


@app.task(bind=True)
def flaky(self):
    if self.request.retries < 2:
        raise self.retry(countdown=0)
    report(f"done after {self.request.retries} retries")


@app.task
def later(earliest):
    report("not early" if time.time() >= earliest else "early")


def send():
    later.apply_async([time.time() + 2], countdown=2)
    flaky.delay()
    add.delay(2, 3)
