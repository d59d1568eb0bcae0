import contextlib
import itertools
import os
import uuid

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError

ENDPOINTS = os.environ["ENDPOINTS"].split()


@pytest.fixture(scope="session")
def connect():
    """Makes a client, whose requests go to the servers in turn."""
    session = boto3.Session(aws_access_key_id="unused", aws_secret_access_key="unused", region_name="eu-north-1")

    def connect(key, secret):
        config = Config(retries={"total_max_attempts": 1}, parameter_validation=False)
        client = session.client(
            "sqs", endpoint_url=ENDPOINTS[0], aws_access_key_id=key, aws_secret_access_key=secret, config=config
        )
        turns = itertools.cycle(ENDPOINTS)

        def take_turns(request, **_):
            request.url = next(turns) + "/"

        client.meta.events.register("before-sign", take_turns)
        return client

    return connect


@pytest.fixture(scope="session")
def sqs(connect):
    return connect("ADMIN", "admin-secret")


class Queue:
    """The actions on one queue."""

    def __init__(self, sqs, name, attributes):
        self.sqs = sqs
        self.name = name
        self.url = sqs.create_queue(QueueName=name, Attributes=attributes)["QueueUrl"]
        self.arn = f"arn:aws:sqs:eu-north-1:123456789012:{name}"

    def __getattr__(self, action):
        return lambda **parameters: getattr(self.sqs, action)(QueueUrl=self.url, **parameters)

    def send(self, body="x", **parameters):
        return self.send_message(MessageBody=body, **parameters)

    def receive(self, **parameters):
        defaults = {"MaxNumberOfMessages": 10, "MessageSystemAttributeNames": ["All"], "MessageAttributeNames": ["All"]}
        return self.receive_message(**(defaults | parameters)).get("Messages", [])

    def bodies(self, **parameters):
        return [message["Body"] for message in self.receive(**parameters)]

    def attributes(self):
        return self.get_queue_attributes(AttributeNames=["All"])["Attributes"]

    def counts(self):
        attributes = self.attributes()
        return [int(attributes[f"ApproximateNumberOfMessages{kind}"]) for kind in ["", "NotVisible", "Delayed"]]


@pytest.fixture
def create(sqs):
    def create(prefix="q", **attributes):
        name = f"{prefix}-{uuid.uuid4().hex}" + (".fifo" if attributes.get("FifoQueue") else "")
        return Queue(sqs, name, attributes)

    return create


@pytest.fixture
def queue(create):
    return create()


@pytest.fixture
def fifo(create):
    return create(FifoQueue="true", ContentBasedDeduplication="true")


@pytest.fixture
def refused():
    """Expects an error with this code. Its class must be the one of this name, if one is given."""

    @contextlib.contextmanager
    def refused(code, class_name="", status=400):
        with pytest.raises(ClientError) as raised:
            yield
        response = raised.value.response
        assert response["Error"]["Code"].removeprefix("AWS.SimpleQueueService.") == code, response
        assert response["ResponseMetadata"]["HTTPStatusCode"] == status
        assert class_name in ("", type(raised.value).__name__)

    return refused
