"""Background jobs and a transactional outbox, on a Doggedly server.

import doggedly

worker = doggedly.Worker()

@worker.task("mail")
def welcome(address: str) -> None: ...

welcome.send("ada@example.com")
worker.run()
"""

from . import outbox
from ._async_client import AsyncClient
from ._client import Client
from ._message import Message, MessageOptions, Sent
from ._outcomes import ACCEPTED, Busy, Contended, Failed, NotReady, Outcome, Rejected
from ._record import Record
from ._tasks import SentTask, Task
from ._worker.job import Job, current_job
from ._worker.worker import Worker
from .errors import (
    BatchError,
    Conflict,
    DoggedlyError,
    Forbidden,
    Interrupted,
    Invalid,
    JobCancelled,
    JobDied,
    NotFound,
    QueueFull,
    Refused,
    ResultTimeout,
    TooLarge,
    Unauthorized,
    Unavailable,
    UnexpectedReply,
    Unreachable,
)

__all__ = [
    "ACCEPTED",
    "AsyncClient",
    "BatchError",
    "Busy",
    "Client",
    "Conflict",
    "Contended",
    "DoggedlyError",
    "Failed",
    "Forbidden",
    "Interrupted",
    "Invalid",
    "Job",
    "JobCancelled",
    "JobDied",
    "Message",
    "MessageOptions",
    "NotFound",
    "NotReady",
    "Outcome",
    "QueueFull",
    "Record",
    "Refused",
    "Rejected",
    "ResultTimeout",
    "Sent",
    "SentTask",
    "Task",
    "TooLarge",
    "Unauthorized",
    "Unavailable",
    "UnexpectedReply",
    "Unreachable",
    "Worker",
    "current_job",
    "outbox",
]
