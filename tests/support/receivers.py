"""An AIS feed, an alert's destination and a web proxy, each on loopback."""

import http.client
import json
import socket
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class AisFeed:
    """Sends its `text` to each client, and hangs up."""

    def __init__(self):
        self.text, self._server = "", socket.create_server(("127.0.0.1", 0))
        self.url = "tcp://{}:{}".format(*self._server.getsockname())
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        with suppress(OSError):
            while True:
                with self._server.accept()[0] as client, suppress(ConnectionError):
                    client.sendall(self.text.encode())

    def close(self):
        self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()


class _Server(ThreadingHTTPServer):
    def __init__(self):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(request):
                body = request.rfile.read(int(request.headers.get("Content-Length", 0)))
                status, headers, content = self.answer(request, body)
                request.send_response_only(status)
                for header in headers:
                    request.send_header(*header)
                request.end_headers()
                with suppress(ConnectionError):
                    request.wfile.write(content)

            do_POST = do_GET

        super().__init__(("127.0.0.1", 0), Handler)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class Inbox(_Server):
    """Takes Apprise's json:// notifications, after refusing the first `refusals`."""

    SECRET = "s3cr3t-t0ken"

    def __init__(self):
        super().__init__()
        self.alerts, self.refusals, self.url = [], 0, f"json://127.0.0.1:{self.server_port}/{self.SECRET}"
        self.delay_s = 0

    def answer(self, _, body):
        if self.refusals:
            self.refusals -= 1
            return 500, [], b""
        self.alerts.append(json.loads(body))
        time.sleep(self.delay_s)
        return 200, [], b""


class Proxy(_Server):
    """Serves a fleet under /boats/, as nginx's plain `proxy_pass` would. It can be slow, or fail."""

    def __init__(self, fleet):
        super().__init__()
        self.url, self._port = f"http://127.0.0.1:{self.server_port}/boats/", fleet.port
        self.delay_s, self.is_failing = 0, False

    def answer(self, request, body):
        time.sleep(self.delay_s)
        if self.is_failing:
            return 502, [("Content-Type", "text/html")], b"<h1>502 Bad Gateway</h1>"
        if not request.path.startswith("/boats/"):
            return 404, [], b""
        headers = dict(request.headers) | {"Host": f"127.0.0.1:{self._port}"}
        upstream = http.client.HTTPConnection("127.0.0.1", self._port)
        upstream.request(request.command, request.path.removeprefix("/boats"), body, headers)
        with upstream.getresponse() as response:
            return response.status, [h for h in response.getheaders() if h[0] != "transfer-encoding"], response.read()
