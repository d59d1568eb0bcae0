import hashlib
import struct
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest


def string(value, data_type="String"):
    return {"DataType": data_type, "StringValue": value}


def digest(attributes):
    def sized(part):
        part = part.encode() if isinstance(part, str) else part
        return struct.pack(">I", len(part)) + part

    hashed = b""
    for name, attribute in sorted(attributes.items()):
        text = attribute.get("StringValue")
        value = b"\1" + sized(text) if text else b"\2" + sized(attribute["BinaryValue"])
        hashed += sized(name) + sized(attribute["DataType"]) + value
    return hashlib.md5(hashed).hexdigest()


def test_a_message_is_sent_received_and_deleted(queue):
    assert "Messages" not in queue.receive_message()
    body = ' {"é": "😀"}\r\n\t'
    sent = queue.send(body)
    assert sent.keys() == {"MessageId", "MD5OfMessageBody", "ResponseMetadata"}
    assert sent["MD5OfMessageBody"] == hashlib.md5(body.encode()).hexdigest()
    assert str(uuid.UUID(sent["MessageId"])) == sent["MessageId"]
    assert queue.counts() == [1, 0, 0]

    [message] = queue.receive_message()["Messages"]
    handle = message.pop("ReceiptHandle")
    assert message == {"MessageId": sent["MessageId"], "Body": body, "MD5OfBody": sent["MD5OfMessageBody"]}
    assert (queue.counts(), queue.receive()) == ([0, 1, 0], [])
    for _ in range(2):
        queue.delete_message(ReceiptHandle=handle)
    assert queue.counts() == [0, 0, 0]


@pytest.mark.parametrize(
    "attributes",
    [
        {
            "a": string(" é "),
            "A": string("1.50", "Number"),
            "b.c": {"DataType": "Binary.gif", "BinaryValue": b"\0\xff"},
        },
        {
            "lines": string("1\n2", "String.yaml"),
            "sqs-attributes": string("first-line"),
            "x-amzn-trace-id": string("x"),
        },
        {"delete": string("\x7f")},
        {"large": string("é" * 400_000), "bytes": {"DataType": "Binary", "BinaryValue": b"\1" * 200_000}},
        {f"{number}" * 256: string("x") for number in range(10)},
    ],
    ids=["typed", "reserved", "control", "large", "many"],
)
def test_attributes_keep_their_types_and_digest(queue, attributes):
    trace = {"AWSTraceHeader": string("Root=1-5759e988-bd862e3fe1be46a994272793")}
    sent = queue.send("a\nb", MessageAttributes=attributes, MessageSystemAttributes=trace)
    [message] = queue.receive()
    assert [message["Body"], message["MessageAttributes"]] == ["a\nb", attributes]
    assert message["MD5OfMessageAttributes"] == sent["MD5OfMessageAttributes"] == digest(attributes)
    assert sent["MD5OfMessageSystemAttributes"] == digest(trace)
    assert message["Attributes"]["AWSTraceHeader"] == trace["AWSTraceHeader"]["StringValue"]


def test_only_the_attributes_that_are_asked_for_come(queue):
    queue.send(MessageAttributes={name: string("x") for name in ["bar.a", "bar.b", "foo", "food"]})
    [message] = queue.receive(
        MessageAttributeNames=["bar.*", "foo"], MessageSystemAttributeNames=[], AttributeNames=["SenderId"]
    )
    wanted = {name: string("x") for name in ["bar.a", "bar.b", "foo"]}
    assert [message["MessageAttributes"], message["MD5OfMessageAttributes"]] == [wanted, digest(wanted)]
    assert message["Attributes"] == {"SenderId": "123456789012"}


def test_wrong_sends(create, queue, refused):
    wrong_attributes = [
        *({name: string("x")} for name in ["AWS.x", "amazon.x", ".a", "a..b", "a b", "n" * 257]),
        *({"a": value} for value in [string(""), string("x", "Number"), string("x", "Text"), string("x", "Binary")]),
        {"a": string("\0")},
        {f"a{number}": string("x") for number in range(11)},
    ]
    for parameters in [
        *({"MessageAttributes": attributes} for attributes in wrong_attributes),
        {"MessageSystemAttributes": {"SenderId": string("x")}},
        {"DelaySeconds": 901},
        {"DelaySeconds": -1},
        {"MessageDeduplicationId": "x"},
        {"MessageGroupId": "a b"},
        {"body": "x" * (2**20 + 1)},
        {"body": "x" * 2**20, "MessageAttributes": {"a": string("x")}},
    ]:
        with refused("InvalidParameterValue"):
            queue.send(**parameters)
    with refused("MissingParameter"):
        queue.send("")
    for body in ["\0", "\uffff", "\ud800"]:
        with refused("InvalidMessageContents", "InvalidMessageContents"):
            queue.send(body)
    assert queue.counts() == [0, 0, 0]

    queue.send("é" * 2**19)
    small = create(MaximumMessageSize="1024")
    small.send("x" * 1024)
    with refused("InvalidParameterValue"):
        small.send("x" * 1025)


def test_wrong_receives(queue, refused):
    for name, values in {
        "MaxNumberOfMessages": [0, 11],
        "WaitTimeSeconds": [-1, 21],
        "VisibilityTimeout": [43_201],
    }.items():
        for value in values:
            with refused("InvalidParameterValue"):
                queue.receive(**{name: value})


def test_a_long_poll_gets_what_is_sent_meanwhile_and_a_delay_is_kept(create):
    queue = create(ReceiveMessageWaitTimeSeconds="20", DelaySeconds="900")
    queue.send("much later")
    with ThreadPoolExecutor() as pool:
        poll = pool.submit(queue.receive)
        queue.send("soon", DelaySeconds=1)
        [message] = poll.result()
    times = message["Attributes"]
    assert int(times["ApproximateFirstReceiveTimestamp"]) >= int(times["SentTimestamp"]) + 1000
    assert abs(int(times["SentTimestamp"]) / 1000 - time.time()) < 600
    queue.send("now", DelaySeconds=0)
    assert [message["Body"], queue.bodies(), queue.counts()] == ["soon", ["now"], [0, 2, 1]]


def test_a_message_comes_back_at_once_however_often_its_timeout_ends(create):
    queue = create(VisibilityTimeout="0")
    queue.send()
    # The history keeps the first failure, and a timeout is none if the server has stalled during it.
    received = queue.receive(VisibilityTimeout=600)
    queue.change_message_visibility(ReceiptHandle=received[0]["ReceiptHandle"], VisibilityTimeout=0)
    received += [queue.receive(WaitTimeSeconds=20)[0] for _ in range(29)]
    assert [int(message["Attributes"]["ApproximateReceiveCount"]) for message in received] == list(range(1, 31))
    assert len({message["Attributes"]["ApproximateFirstReceiveTimestamp"] for message in received}) == 1
    queue.delete_message(ReceiptHandle=received[0]["ReceiptHandle"])
    assert sum(queue.counts()) == 1
    queue.delete_message(ReceiptHandle=received[-1]["ReceiptHandle"])
    assert sum(queue.counts()) == 0


def test_changing_a_visibility_timeout(create, queue, refused):
    queue.send()
    first = queue.receive()[0]["ReceiptHandle"]
    queue.change_message_visibility(ReceiptHandle=first, VisibilityTimeout=1)
    second = queue.receive(WaitTimeSeconds=20)[0]["ReceiptHandle"]
    with refused("MessageNotInflight", "MessageNotInflight"):
        queue.change_message_visibility(ReceiptHandle=first, VisibilityTimeout=5)
    with refused("InvalidParameterValue"):
        queue.change_message_visibility(ReceiptHandle=second, VisibilityTimeout=43_201)
    for wrong_queue, handle in [(queue, "nonsense"), (create(), second)]:
        with refused("ReceiptHandleIsInvalid", "ReceiptHandleIsInvalid", 404):
            wrong_queue.change_message_visibility(ReceiptHandle=handle, VisibilityTimeout=0)
        with refused("ReceiptHandleIsInvalid", "ReceiptHandleIsInvalid", 404):
            wrong_queue.delete_message(ReceiptHandle=handle)

    queue.change_message_visibility(ReceiptHandle=second, VisibilityTimeout=0)
    assert queue.counts() == [1, 0, 0]
    queue.delete_message(ReceiptHandle=second)
    assert queue.counts() == [0, 0, 0]
    with refused("InvalidParameterValue"):
        queue.change_message_visibility(ReceiptHandle=second, VisibilityTimeout=5)


def outcomes(result):
    return [entry["Id"] for entry in result["Successful"]], {entry["Id"]: entry["Code"] for entry in result["Failed"]}


def test_each_entry_of_a_batch_has_its_own_result(create):
    queue = create(MaximumMessageSize="1024")
    bodies = {"a": "one", "b": "\0", "c": "x" * 1025, "d": "two"}
    sent = queue.send_message_batch(Entries=[{"Id": name, "MessageBody": body} for name, body in bodies.items()])
    assert outcomes(sent) == (["a", "d"], {"b": "InvalidMessageContents", "c": "InvalidParameterValue"})
    received = queue.receive()
    assert [(message["MessageId"], message["MD5OfBody"]) for message in received] == [
        (entry["MessageId"], entry["MD5OfMessageBody"]) for entry in sent["Successful"]
    ]

    handles = ["nonsense", *(message["ReceiptHandle"] for message in received)]
    entries = [{"Id": str(place), "ReceiptHandle": handle} for place, handle in enumerate(handles)]
    changed = queue.change_message_visibility_batch(Entries=[entry | {"VisibilityTimeout": 0} for entry in entries[:2]])
    assert (outcomes(changed), queue.counts()) == ((["1"], {"0": "ReceiptHandleIsInvalid"}), [1, 1, 0])
    deleted = queue.delete_message_batch(Entries=entries)
    assert (outcomes(deleted), queue.counts()) == ((["1", "2"], {"0": "ReceiptHandleIsInvalid"}), [0, 0, 0])


def test_wrong_batches(queue, refused):
    for action, fields in {
        "send_message_batch": {"MessageBody": "x"},
        "delete_message_batch": {"ReceiptHandle": "x"},
        "change_message_visibility_batch": {"ReceiptHandle": "x"},
    }.items():
        for code, ids in [
            ("EmptyBatchRequest", []),
            ("TooManyEntriesInBatchRequest", "abcdefghijk"),
            ("BatchEntryIdsNotDistinct", "aba"),
            ("InvalidBatchEntryId", ["a.b"]),
            ("InvalidBatchEntryId", ["a" * 81]),
        ]:
            with refused(code, code):
                getattr(queue, action)(Entries=[{"Id": name, **fields} for name in ids])
    with refused("BatchRequestTooLong", "BatchRequestTooLong"):
        queue.send_message_batch(Entries=[{"Id": name, "MessageBody": "x" * (2**19 + 1)} for name in "ab"])
    assert queue.counts() == [0, 0, 0]


def test_a_group_keeps_its_order_and_holds_up_no_other(fifo, refused):
    numbers = [fifo.send(body, MessageGroupId=body[0])["SequenceNumber"] for body in ["a1", "a2", "b1"]]
    assert numbers == sorted(set(numbers))
    first, other = fifo.receive()
    assert [first["Body"], other["Body"], fifo.receive()] == ["a1", "b1", []]
    names = ["MessageGroupId", "SequenceNumber", "MessageDeduplicationId"]
    assert [first["Attributes"][name] for name in names] == ["a", numbers[0], hashlib.sha256(b"a1").hexdigest()]

    fifo.change_message_visibility(ReceiptHandle=first["ReceiptHandle"], VisibilityTimeout=0)
    [again] = fifo.receive()
    with refused("InvalidParameterValue"):
        fifo.delete_message(ReceiptHandle=first["ReceiptHandle"])
    fifo.delete_message(ReceiptHandle=again["ReceiptHandle"])
    assert [again["Body"], fifo.bodies()] == ["a1", ["a2"]]


def test_a_duplicate_is_dropped_even_once_the_first_is_deleted(create, fifo):
    first = fifo.send("x", MessageGroupId="a")
    fifo.delete_message(ReceiptHandle=fifo.receive()[0]["ReceiptHandle"])
    again = fifo.send("y", MessageGroupId="b", MessageDeduplicationId=hashlib.sha256(b"x").hexdigest())
    assert [again["MessageId"], again["SequenceNumber"]] == [first["MessageId"], first["SequenceNumber"]]
    assert [again["MD5OfMessageBody"], fifo.receive()] == [hashlib.md5(b"y").hexdigest(), []]

    by_group = create(FifoQueue="true", DeduplicationScope="messageGroup", FifoThroughputLimit="perMessageGroupId")
    for group in "aab":
        by_group.send(group, MessageGroupId=group * 128, MessageDeduplicationId="!" * 128)
    assert by_group.counts() == [2, 0, 0]
    assert [message["Attributes"]["MessageDeduplicationId"] for message in by_group.receive()] == ["!" * 128] * 2


def test_wrong_sends_to_a_fifo_queue(create, fifo, refused):
    with refused("MissingParameter"):
        fifo.send()
    with refused("InvalidParameterValue"):
        fifo.send(MessageGroupId="a", DelaySeconds=1)
    with refused("InvalidParameterValue"):
        create(FifoQueue="true").send(MessageGroupId="a")


def test_a_purge_takes_what_is_in_flight_too_and_frees_its_group(fifo):
    for body in "ab":
        fifo.send(body, MessageGroupId="g")
    fifo.receive()
    fifo.purge_queue()
    assert fifo.counts() == [0, 0, 0]
    fifo.send("c", MessageGroupId="g")
    assert fifo.bodies() == ["c"]


def test_groups_of_a_standard_queue_take_turns(queue):
    for body in ["a1", "a2", "a3", "b1"]:
        queue.send(body, MessageGroupId=body[0])
    assert queue.bodies() == ["a1", "b1", "a2", "a3"]
