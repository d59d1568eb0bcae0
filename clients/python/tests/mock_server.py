"""An HTTP server that answers as a test says: a later Doggedly, a proxy, or something else."""

import http.client
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def mock_server(answer):
    """`answer` takes a request's path and body. It gives a status and a body, or `None` to hang up."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            reply = answer(self.path, self.rfile.read(int(self.headers.get("content-length", 0))))
            if reply is not None:
                self.send_response(reply[0])
                self.send_header("content-length", len(reply[1]))
                self.end_headers()
                self.wfile.write(reply[1])

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def pass_on(url, path, body):
    connection = http.client.HTTPConnection(url.removeprefix("http://"))
    try:
        connection.request("POST", path, body)
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()
