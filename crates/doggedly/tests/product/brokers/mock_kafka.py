"""librdkafka's mock cluster of three brokers, which a test steers with lines on standard input.

It prints its brokers, and then answers each line with `ok`. The mock has neither TLS nor SASL. With the arguments
CERT and KEY there is one broker, behind a front that adds both, for the user `app` with the password `hunter2`.
"""

import base64
import contextlib
import ctypes
import hashlib
import hmac
import socket
import ssl
import struct
import sys
import threading
from pathlib import Path

import confluent_kafka

PRODUCE, SASL_HANDSHAKE, API_VERSIONS, SASL_AUTHENTICATE = 0, 17, 18, 36
AUTHENTICATION_FAILED = 58
PASSWORD = b"hunter2"


def read_frame(stream):
    (length,) = struct.unpack(">i", stream.read(4))
    return stream.read(length)


def write_frame(stream, frame):
    stream.write(struct.pack(">i", len(frame)) + frame)
    stream.flush()


def with_sasl(reply, version):
    """Adds the two calls of SASL to a reply to ApiVersions."""
    if reply[4:6] != b"\0\0":
        return reply
    calls = [struct.pack(">hhh", key, 0, 1) for key in (SASL_HANDSHAKE, SASL_AUTHENTICATE)]
    if version >= 3:
        return reply[:6] + bytes([reply[6] + 2]) + b"".join(call + b"\0" for call in calls) + reply[7:]
    (count,) = struct.unpack(">i", reply[6:10])
    return reply[:6] + struct.pack(">i", count + 2) + b"".join(calls) + reply[10:]


def login(mechanism):
    """Is sent each message of the client, and yields the answer, which is None for a refusal."""
    first = yield
    if mechanism == "PLAIN":
        yield b"" if first.split(b"\0")[1:] == [b"app", PASSWORD] else None
        return
    digest = {"SCRAM-SHA-256": "sha256", "SCRAM-SHA-512": "sha512"}[mechanism]
    bare = first.split(b",", 2)[2]
    challenge = b"r=" + bare.split(b",r=")[1] + b"more,s=" + base64.b64encode(b"salt" * 4) + b",i=4096"
    final, proof = (yield challenge).split(b",p=")
    salted = hashlib.pbkdf2_hmac(digest, PASSWORD, b"salt" * 4, 4096)
    transcript = b",".join([bare, challenge, final])
    key = hmac.digest(salted, b"Client Key", digest)
    signature = hmac.digest(hashlib.new(digest, key).digest(), transcript, digest)
    is_right = base64.b64decode(proof) == bytes(a ^ b for a, b in zip(key, signature, strict=True))
    answer = hmac.digest(hmac.digest(salted, b"Server Key", digest), transcript, digest)
    yield b"v=" + base64.b64encode(answer) if is_right else None


def front(client, broker):
    is_logged_in = False
    while True:
        request = read_frame(client)
        key, version, number, name_length = struct.unpack(">hh4sh", request[:10])
        rest = request[10 + max(name_length, 0) :]
        if key == SASL_HANDSHAKE:
            steps = login(rest[2:].decode())
            next(steps)
            write_frame(client, number + struct.pack(">hi", 0, 1) + rest)
        elif key == SASL_AUTHENTICATE:
            answer = steps.send(rest[4:])
            is_logged_in = answer is not None and not answer.startswith(b"r=")
            code = AUTHENTICATION_FAILED if answer is None else 0
            fields = struct.pack(">hhi", code, -1, len(answer or b"")) + (answer or b"")
            write_frame(client, number + fields + b"\0" * 8 * version)
        elif key == API_VERSIONS or is_logged_in:
            write_frame(broker, request)
            reply = read_frame(broker)
            write_frame(client, with_sasl(reply, version) if key == API_VERSIONS else reply)
        else:
            return


def serve_front(listener, context, broker_port):
    def serve(plain):
        with (
            contextlib.suppress(OSError, struct.error),
            context.wrap_socket(plain, server_side=True) as client,
            socket.create_connection(("127.0.0.1", broker_port)) as broker,
        ):
            front(client.makefile("rwb"), broker.makefile("rwb"))

    while True:
        threading.Thread(target=serve, args=[listener.accept()[0]], daemon=True).start()


def main():
    libraries = Path(confluent_kafka.__file__).parent.with_name("confluent_kafka.libs")
    library = ctypes.CDLL(str(next(libraries.glob("librdkafka*"))))
    library.rd_kafka_new.restype = library.rd_kafka_mock_cluster_new.restype = ctypes.c_void_p
    library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
    library.rd_kafka_conf_new.restype = ctypes.c_void_p
    quiet = ctypes.c_void_p(library.rd_kafka_conf_new())
    library.rd_kafka_conf_set(quiet, b"log_level", b"3", None, 0)
    handle = ctypes.c_void_p(library.rd_kafka_new(0, quiet, None, 0))
    count = 1 if sys.argv[1:] else 3
    cluster = ctypes.c_void_p(library.rd_kafka_mock_cluster_new(handle, count))
    brokers = library.rd_kafka_mock_cluster_bootstraps(cluster).decode()

    if sys.argv[1:]:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*sys.argv[1:])
        listener = socket.create_server(("127.0.0.1", 0))
        broker_port = int(brokers.split(":")[1])
        threading.Thread(target=serve_front, args=[listener, context, broker_port], daemon=True).start()
        library.rd_kafka_mock_broker_set_host_port(cluster, 1, b"127.0.0.1", listener.getsockname()[1])
        brokers = f"127.0.0.1:{listener.getsockname()[1]}"
    print(brokers, flush=True)

    for line in sys.stdin:
        match line.split():
            case ["topic", name, partitions]:
                library.rd_kafka_mock_topic_create(cluster, name.encode(), int(partitions), count)
            case ["topic-error", name, code]:
                library.rd_kafka_mock_topic_set_error(cluster, name.encode(), int(code))
            case ["produce-errors", *codes]:
                errors = (ctypes.c_int * len(codes))(*map(int, codes))
                library.rd_kafka_mock_push_request_errors_array(cluster, PRODUCE, ctypes.c_size_t(len(codes)), errors)
            case ["advertise", host, port]:
                for broker in range(1, count + 1):
                    library.rd_kafka_mock_broker_set_host_port(cluster, broker, host.encode(), int(port))
            case ["down" | "up" as state]:
                for broker in range(1, count + 1):
                    getattr(library, f"rd_kafka_mock_broker_set_{state}")(cluster, broker)
            case _:
                raise ValueError(line)
        print("ok", flush=True)


main()
