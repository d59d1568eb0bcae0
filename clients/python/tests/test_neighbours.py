"""With the libraries that programs use beside it."""

import base64
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry import baggage, context
from opentelemetry.sdk.trace import TracerProvider
from standardwebhooks import Webhook, WebhookVerificationError

import doggedly


def test_a_handlers_span_is_a_child_of_its_own_senders(client):
    tracer = TracerProvider().get_tracer(__name__)
    worker = doggedly.Worker(concurrency=2)

    def handle(job):
        with tracer.start_as_current_span("handle") as span:
            return [span.parent and span.parent.span_id, sorted(job.headers)]

    async def handle_async(job):
        return handle(job)

    worker.handler("q", type="thread")(handle)
    worker.handler("q", type="task")(handle_async)
    expected = {}
    for type in ("thread", "task"):
        token = context.attach(baggage.set_baggage("user", "private"))
        with tracer.start_as_current_span("send") as span:
            expected[client.send("q", 1, type=type).id] = [span.context.span_id, ["traceparent"]]
        context.detach(token)
        expected[client.send("q", 1, type=type).id] = [None, []]
    worker.run(drain=True)
    assert {id: client.result("q", id, 0) for id in expected} == expected


def test_the_standard_webhooks_library_verifies_what_a_sink_posts(client):
    secret = "whsec_" + base64.b64encode(b"a made-up key of thirty-two bytes").decode()
    posts = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append((self.rfile.read(int(self.headers["content-length"])), dict(self.headers)))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as receiver:
        thread = threading.Thread(target=receiver.handle_request)
        thread.start()
        sink = {"url": f"http://127.0.0.1:{receiver.server_port}", "secrets": [secret]}
        client.request("PUT", "/v1/queues/hooks", {"sink": sink})
        client.send("hooks", {"paid": 7})
        thread.join()
    body, headers = posts[0]
    assert Webhook(secret).verify(body, headers) == {"paid": 7}
    with pytest.raises(WebhookVerificationError):
        Webhook(secret).verify(body.replace(b"7", b"8"), headers)
