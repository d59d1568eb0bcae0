import datetime
import json

import pytest


def test_a_wrong_key_or_secret_is_refused(connect, refused):
    with refused("InvalidClientTokenId", status=403):
        connect("STRANGER", "admin-secret").list_queues()
    with refused("SignatureDoesNotMatch", status=403):
        connect("ADMIN", "worker-secret").list_queues()


def change_body(request, **_):
    request.body = request.body.replace(b"one", b"two")


def change_action(request, **_):
    request.headers["X-Amz-Target"] = "AmazonSQS.PurgeQueue"


def unsign_action(request, **_):
    request.headers["Authorization"] = request.headers["Authorization"].replace(b";x-amz-target", b"")


def unsign(request, **_):
    del request.headers["Authorization"]


@pytest.mark.parametrize(
    ("change", "code", "status"),
    [
        (change_body, "SignatureDoesNotMatch", 403),
        (change_action, "SignatureDoesNotMatch", 403),
        (unsign_action, "IncompleteSignature", 400),
        (unsign, "MissingAuthenticationToken", 403),
    ],
)
def test_a_request_that_has_changed_since_it_was_signed_is_refused(connect, queue, refused, change, code, status):
    sqs = connect("ADMIN", "admin-secret")
    sqs.meta.events.register("before-send", change)
    with refused(code, status=status):
        sqs.send_message(QueueUrl=queue.url, MessageBody="one")


def test_a_clock_may_be_off_by_a_quarter_of_an_hour(sqs, refused, monkeypatch):
    def set_clock(minutes):
        time = datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(minutes=minutes)
        monkeypatch.setattr("botocore.auth.get_current_datetime", lambda: time)

    for sign in [-1, 1]:
        set_clock(sign * 10)
        sqs.list_queues()
        set_clock(sign * 20)
        with refused("RequestExpired"):
            sqs.list_queues()


def test_a_token_has_its_scopes_and_its_queues(connect, create, queue, refused):
    sender, worker, shop = (connect(name.upper(), f"{name}-secret") for name in ["sender", "worker", "shop"])
    own = create("shop")
    sender.send_message(QueueUrl=sender.get_queue_url(QueueName=own.name)["QueueUrl"], MessageBody="x")
    [message] = worker.receive_message(QueueUrl=worker.create_queue(QueueName=own.name)["QueueUrl"])["Messages"]
    handle = {"QueueUrl": own.url, "ReceiptHandle": message["ReceiptHandle"]}
    assert all("/shop-" in url for url in shop.list_queues()["QueueUrls"])

    elsewhere = {"RedrivePolicy": json.dumps({"deadLetterTargetArn": queue.arn})}
    for action in [
        lambda: sender.send_message(QueueUrl=queue.url, MessageBody="x"),
        lambda: sender.get_queue_url(QueueName="nonexistent"),
        lambda: sender.receive_message(QueueUrl=own.url),
        lambda: sender.delete_message(**handle),
        lambda: sender.change_message_visibility(**handle, VisibilityTimeout=0),
        lambda: sender.get_queue_attributes(QueueUrl=own.url),
        lambda: sender.list_queue_tags(QueueUrl=own.url),
        lambda: sender.list_queues(),
        lambda: worker.create_queue(QueueName="new"),
        lambda: worker.set_queue_attributes(QueueUrl=own.url, Attributes={"DelaySeconds": "1"}),
        lambda: worker.tag_queue(QueueUrl=own.url, Tags={"a": "b"}),
        lambda: worker.untag_queue(QueueUrl=own.url, TagKeys=["a"]),
        lambda: worker.purge_queue(QueueUrl=own.url),
        lambda: worker.delete_queue(QueueUrl=own.url),
        lambda: shop.set_queue_attributes(QueueUrl=own.url, Attributes=elsewhere),
    ]:
        with refused("AccessDenied", status=403):
            action()
    assert own.counts() == [0, 1, 0]
