import json
import time

import pytest


def test_a_new_queue_has_the_defaults_of_aws(queue, fifo):
    attributes = queue.attributes()
    assert attributes.pop("LastModifiedTimestamp") == attributes["CreatedTimestamp"]
    assert abs(int(attributes.pop("CreatedTimestamp")) - time.time()) < 600
    assert attributes == {
        "ApproximateNumberOfMessages": "0",
        "ApproximateNumberOfMessagesDelayed": "0",
        "ApproximateNumberOfMessagesNotVisible": "0",
        "DelaySeconds": "0",
        "MaximumMessageSize": "1048576",
        "MessageRetentionPeriod": "345600",
        "QueueArn": queue.arn,
        "ReceiveMessageWaitTimeSeconds": "0",
        "SqsManagedSseEnabled": "false",
        "VisibilityTimeout": "30",
    }
    of_fifo = {"FifoQueue": "true", "DeduplicationScope": "queue", "FifoThroughputLimit": "perQueue"}
    assert fifo.get_queue_attributes(AttributeNames=list(of_fifo))["Attributes"] == of_fifo
    assert "Attributes" not in queue.get_queue_attributes()


@pytest.mark.parametrize(
    ("name", "least", "most"),
    [
        ("DelaySeconds", 0, 900),
        ("KmsDataKeyReusePeriodSeconds", 60, 86_400),
        ("MaximumMessageSize", 1024, 1_048_576),
        ("MessageRetentionPeriod", 60, 1_209_600),
        ("ReceiveMessageWaitTimeSeconds", 0, 20),
        ("VisibilityTimeout", 0, 43_200),
    ],
)
def test_a_number_is_taken_up_to_its_limits(queue, create, refused, name, least, most):
    for value in [least, most]:
        queue.set_queue_attributes(Attributes={name: str(value)})
        assert queue.attributes()[name] == create(**{name: str(value)}).attributes()[name] == str(value)
    for value in [least - 1, most + 1, "soon"]:
        with refused("InvalidAttributeValue", "InvalidAttributeValue"):
            queue.set_queue_attributes(Attributes={name: str(value)})


def test_wrong_attributes_create_and_change_nothing(sqs, queue, fifo, refused):
    for name in ["Colour", "QueueArn", "ContentBasedDeduplication"]:
        with refused("InvalidAttributeName", "InvalidAttributeName"):
            sqs.create_queue(QueueName="never", Attributes={name: "true"})
    with refused("InvalidAttributeName"):
        queue.get_queue_attributes(AttributeNames=["Colour"])
    before = fifo.attributes()
    for name, value in [
        ("FifoQueue", "false"),
        ("FifoThroughputLimit", "perMessageGroupId"),
        ("ContentBasedDeduplication", "perhaps"),
        ("Policy", "{}"),
        ("KmsMasterKeyId", "alias/aws/sqs"),
        ("SqsManagedSseEnabled", "true"),
        ("RedriveAllowPolicy", '{"redrivePermission": "byQueue"}'),
    ]:
        with refused("InvalidAttributeValue"):
            fifo.set_queue_attributes(Attributes={"DelaySeconds": "5", name: value})
    assert fifo.attributes() == before
    assert "QueueUrls" not in sqs.list_queues(QueueNamePrefix="never")


def test_names(sqs, refused):
    sqs.create_queue(QueueName="A_-9" * 20)
    for name in ["", "a b", "a.b", "x" * 81, "no-attribute.fifo"]:
        with refused("InvalidParameterValue"):
            sqs.create_queue(QueueName=name)
    with refused("InvalidParameterValue"):
        sqs.create_queue(QueueName="no-suffix", Attributes={"FifoQueue": "true"})
    with refused("InvalidAddress", "InvalidAddress", 404):
        sqs.purge_queue(QueueUrl="http://queues.invalid/123456789012/a b")


def test_creating_again_is_refused_only_for_a_difference(sqs, create, refused):
    queue = create(VisibilityTimeout="60")
    for attributes in [{}, {"VisibilityTimeout": "060", "DelaySeconds": "0"}]:
        url = sqs.create_queue(QueueName=queue.name, Attributes=attributes)["QueueUrl"]
        assert url.endswith(f"/123456789012/{queue.name}")
    with refused("QueueAlreadyExists", "QueueNameExists"):
        sqs.create_queue(QueueName=queue.name, Attributes={"VisibilityTimeout": "61"})


def test_no_action_finds_a_deleted_queue_or_brings_it_back(sqs, queue, refused):
    queue.send()
    handle = queue.receive()[0]["ReceiptHandle"]
    assert sqs.get_queue_url(QueueName=queue.name)["QueueUrl"].endswith(queue.name)
    queue.delete_queue()
    entry = {"Id": "a", "ReceiptHandle": handle, "VisibilityTimeout": 1}
    for action, parameters in {
        "send_message": {"MessageBody": "x"},
        "send_message_batch": {"Entries": [{"Id": "a", "MessageBody": "x"}]},
        "receive_message": {"WaitTimeSeconds": 20},
        "delete_message": {"ReceiptHandle": handle},
        "delete_message_batch": {"Entries": [{"Id": "a", "ReceiptHandle": handle}]},
        "change_message_visibility": {"ReceiptHandle": handle, "VisibilityTimeout": 1},
        "change_message_visibility_batch": {"Entries": [entry]},
        "get_queue_attributes": {},
        "set_queue_attributes": {"Attributes": {"DelaySeconds": "1"}},
        "tag_queue": {"Tags": {"a": "b"}},
        "untag_queue": {"TagKeys": ["a"]},
        "list_queue_tags": {},
        "list_dead_letter_source_queues": {},
        "purge_queue": {},
        "delete_queue": {},
    }.items():
        with refused("NonExistentQueue", "QueueDoesNotExist"):
            getattr(queue, action)(**parameters)
    with refused("NonExistentQueue", "QueueDoesNotExist"):
        sqs.get_queue_url(QueueName=queue.name)
    sqs.create_queue(QueueName=queue.name)
    assert queue.counts() == [0, 0, 0]


def test_a_list_has_pages(sqs, create, refused):
    names = sorted(create("paged").name for _ in range(5))
    pages = sqs.get_paginator("list_queues").paginate(QueueNamePrefix="paged", PaginationConfig={"PageSize": 2})
    assert [[url.split("/")[-1] for url in page["QueueUrls"]] for page in pages] == [names[:2], names[2:4], names[4:]]
    with refused("InvalidParameterValue"):
        sqs.list_queues(MaxResults=1001)


def test_tags(sqs, queue, refused):
    assert "Tags" not in queue.list_queue_tags()
    queue.tag_queue(Tags={"a.b": "1", "é": ""})
    queue.tag_queue(Tags={"a.b": "2", "gone": "3"})
    queue.untag_queue(TagKeys=["gone", "never there"])
    for tags in [{str(number): "" for number in range(49)}, {"k" * 129: ""}, {"k": "v" * 257}, {"aws:k": ""}]:
        with refused("InvalidParameterValue"):
            queue.tag_queue(Tags=tags)
    assert queue.list_queue_tags()["Tags"] == {"a.b": "2", "é": ""}
    url = sqs.create_queue(QueueName="born-tagged", tags={"a": "b"})["QueueUrl"]
    assert sqs.list_queue_tags(QueueUrl=url)["Tags"] == {"a": "b"}


def redrive(target, count=2):
    return json.dumps({"deadLetterTargetArn": target.arn, "maxReceiveCount": count})


@pytest.mark.parametrize("kind", [{}, {"FifoQueue": "true", "ContentBasedDeduplication": "true"}])
def test_a_message_moves_to_the_dead_letter_queue_after_its_last_receive(create, kind):
    spoiled = create(**kind)
    source = create(RedrivePolicy=redrive(spoiled, "2"), **kind)
    assert json.loads(source.attributes()["RedrivePolicy"]) == json.loads(redrive(spoiled))
    assert [url.split("/")[-1] for url in spoiled.list_dead_letter_source_queues()["queueUrls"]] == [source.name]
    attributes = {"n": {"DataType": "Number", "StringValue": "7"}}
    sent = source.send("poison", MessageGroupId="g", MessageAttributes=attributes)
    for _ in range(2):
        [message] = source.receive(WaitTimeSeconds=20)
        source.change_message_visibility(ReceiptHandle=message["ReceiptHandle"], VisibilityTimeout=0)

    [moved] = spoiled.receive(WaitTimeSeconds=20)
    assert [moved["MessageId"], moved["MessageAttributes"]] == [sent["MessageId"], attributes]
    assert [moved["Attributes"][name] for name in ["DeadLetterQueueSourceArn", "MessageGroupId"]] == [source.arn, "g"]
    source.send("next", MessageGroupId="g")
    assert source.bodies() == ["next"]

    source.set_queue_attributes(Attributes={"RedrivePolicy": ""})
    assert "RedrivePolicy" not in source.attributes()
    assert spoiled.list_dead_letter_source_queues()["queueUrls"] == []


def test_a_dead_letter_queue_must_exist_be_of_the_same_kind_and_allow_its_source(create, queue, fifo, refused):
    other = create()
    picky = create(RedriveAllowPolicy=json.dumps({"redrivePermission": "byQueue", "sourceQueueArns": [other.arn]}))
    closed = create(RedriveAllowPolicy='{"redrivePermission": "denyAll"}')
    other.set_queue_attributes(Attributes={"RedrivePolicy": redrive(picky)})
    missing = redrive(other).replace(other.name, "missing")
    for policy in [*map(redrive, [queue, fifo, picky, closed]), redrive(other, 0), redrive(other, 1001), missing, "{"]:
        with refused("InvalidParameterValue"):
            queue.set_queue_attributes(Attributes={"RedrivePolicy": policy})


def test_what_is_not_there_says_so(sqs, queue, refused):
    for action in [
        lambda: sqs.start_message_move_task(SourceArn=queue.arn),
        lambda: sqs.list_message_move_tasks(SourceArn=queue.arn),
        lambda: sqs.cancel_message_move_task(TaskHandle="x"),
        lambda: queue.add_permission(Label="x", AWSAccountIds=["1"], Actions=["*"]),
        lambda: queue.remove_permission(Label="x"),
        lambda: sqs.delete_queue(QueueUrl="configured"),
    ]:
        with refused("UnsupportedOperation", "UnsupportedOperation"):
            action()
