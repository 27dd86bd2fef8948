"""Real receivers of notifications, on loopback. Each can be stopped and restarted on the same port."""

import json
import select
import shutil
import socket
import socketserver
import subprocess
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from paho.mqtt.client import CallbackAPIVersion, Client

from tests.support.redis import find_free_port
from tests.support.waiting import wait_until


@dataclass
class RecordedRequest:
    method: str
    path: str
    headers: dict
    body: bytes
    status: int


def create_private_certificates(directory):
    """Write ca.pem, and server.pem and server.key for 127.0.0.1, as a user would with openssl. Return ca.pem's text."""
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
    for arguments in (
        "-subj /CN=authority -keyout ca.key -out ca.pem",
        "-subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key"
        " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run(f"{request} {arguments}".split(), cwd=directory, check=True, capture_output=True)
    return (directory / "ca.pem").read_text()


class HttpReceiver:
    """Records requests. A test can replace the callback that maps a request body to a status, and it may block."""

    def __init__(self, tls_context=None):
        self._tls_context = tls_context
        self.port = find_free_port()
        self.requests = []
        self.choose_status = lambda body: 200
        self.url = f"{'https' if tls_context else 'http'}://127.0.0.1:{self.port}/hook"
        self._server = None

    @property
    def accepted(self):
        return [json.loads(request.body) for request in self.requests if request.status == 200]

    def wait_for_accepted(self, count):
        wait_until(lambda: len(self.accepted) >= count, description=f"{count} notifications")
        return self.accepted

    def start(self):
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                status = receiver.choose_status(body)
                headers = {name.lower(): value for name, value in self.headers.items()}
                receiver.requests.append(RecordedRequest(self.command, self.path, headers, body, status))
                with suppress(ConnectionError):
                    self.send_response(status)
                    self.send_header("location", "/elsewhere")
                    self.send_header("content-length", "0")
                    self.end_headers()

            do_GET = do_POST

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        if self._tls_context:
            self._server.socket = self._tls_context.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


class Mosquitto:
    """An MQTT broker that requires a password, and persists sessions and retained messages in `directory`."""

    USERNAME = "watchword"
    PASSWORD = "p@ss#word+!"

    def __init__(self, directory, extra_config=""):
        self.port = find_free_port()
        self._directory = directory
        self._clients = []
        self.url = f"mqtt://127.0.0.1:{self.port}"
        subprocess.run(["mosquitto_passwd", "-c", "-b", directory / "users", self.USERNAME, self.PASSWORD], check=True)
        # Without `user root`, a broker started as root switches to a user that cannot read the directory.
        (directory / "mosquitto.conf").write_text(
            f"listener {self.port} 127.0.0.1\nuser root\npassword_file users\npersistence true\nlog_dest none\n"
            f"{extra_config}\n"
        )

    def start(self):
        executable = shutil.which("mosquitto") or "/usr/sbin/mosquitto"
        self._process = subprocess.Popen([executable, "-c", "mosquitto.conf"], cwd=self._directory)
        wait_until(lambda: socket.create_connection(("127.0.0.1", self.port)).close() or True, ignored_errors=OSError)

    def stop(self):
        self._process.terminate()
        self._process.wait()

    def delete_database(self):
        (self._directory / "mosquitto.db").unlink()

    def subscribe_topic(self, topic):
        """Return a list to which each (topic, payload) is appended, even across restarts of the broker."""
        messages, subscribed = [], threading.Event()
        client = Client(CallbackAPIVersion.VERSION2, f"listener{len(self._clients)}", clean_session=False)
        client.username_pw_set(self.USERNAME, self.PASSWORD)
        client.on_message = lambda _client, _data, message: messages.append((message.topic, message.payload))
        client.on_subscribe = lambda *_: subscribed.set()
        client.reconnect_delay_set(1, 1)
        client.connect("127.0.0.1", self.port)
        client.subscribe(topic, qos=1)
        client.loop_start()
        self._clients.append(client)
        assert subscribed.wait(60)
        return messages

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        for client in self._clients:
            client.disconnect()
            client.loop_stop()
        self.stop()


@contextmanager
def run_mqtt311_proxy(broker):
    """Yield the URL of a proxy that rejects MQTT 5 as an MQTT 3.1.1 broker does, and forwards the rest to `broker`."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            data = self.request.recv(65536)
            if b"MQTT\x05" in data:
                self.request.sendall(b"\x20\x02\x00\x01")
                return
            with suppress(ConnectionError), socket.create_connection(("127.0.0.1", broker.port)) as upstream:
                peers, source = {self.request: upstream, upstream: self.request}, self.request
                while data:
                    peers[source].sendall(data)
                    source = select.select(peers, [], [])[0][0]
                    data = source.recv(65536)

    with _run_tcp_server(Handler) as port:
        yield f"mqtt://127.0.0.1:{port}"


@contextmanager
def run_smtp_server(refused_address):
    """Yield the port of a minimal SMTP server, and a list to which each accepted message's recipients are appended."""
    delivered = []

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            recipients = []
            self.wfile.write(b"220 ready\r\n")
            for line in self.rfile:
                command, reply = line[:4].upper(), b"250 ok"
                if command == b"RCPT":
                    address = line.decode().partition("<")[2].partition(">")[0]
                    if address == refused_address:
                        reply = b"550 no such user"
                    else:
                        recipients.append(address)
                elif command == b"DATA":
                    self.wfile.write(b"354 continue\r\n")
                    while self.rfile.readline() not in (b".\r\n", b""):
                        pass
                    delivered.extend(recipients)
                    recipients = []
                self.wfile.write(reply + b"\r\n")

    with _run_tcp_server(Handler) as port:
        yield port, delivered


@contextmanager
def _run_tcp_server(handler_type):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler_type) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
