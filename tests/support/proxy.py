"""A reverse proxy that serves a gateway under a path prefix, behind basic authentication."""

import base64
import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PREFIX = "/cameras"
CREDENTIALS = {"username": "staff", "password": "proxy-password"}
AUTHORIZATION = "Basic " + base64.b64encode(":".join(CREDENTIALS.values()).encode()).decode()


class ProxyHandler(BaseHTTPRequestHandler):
    def forward_request(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Authorization") != AUTHORIZATION:
            self.server.challenged_paths.append(self.path)
            return self.send_reply(401, [("WWW-Authenticate", 'Basic realm="proxy"')])
        if not self.path.startswith(f"{PREFIX}/") or "Upgrade" in self.headers:
            return self.send_reply(404, [])
        upstream = HTTPConnection("127.0.0.1", self.server.upstream_port)
        upstream.request(self.command, self.path.removeprefix(PREFIX), body, dict(self.headers))
        with upstream.getresponse() as response:
            self.send_reply(response.status, response.getheaders(), response.read())
        return upstream.close()

    do_GET = do_POST = do_DELETE = forward_request

    def send_reply(self, status, headers, body=b""):
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


class ReverseProxy(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, upstream_port):
        super().__init__(("127.0.0.1", 0), ProxyHandler)
        self.upstream_port = upstream_port
        self.challenged_paths = []
        self.url = f"http://127.0.0.1:{self.server_port}{PREFIX}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
