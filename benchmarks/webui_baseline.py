"""Runs NVIDIA's live-vlm-webui, unmodified, asking Watchword's in-process VLM one binary question per frame."""

import base64
import json
import os
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import NamedTuple

import httpx
from websockets import ConnectionClosed
from websockets.sync.client import connect

from tests.support.redis import find_free_port
from tests.support.waiting import wait_until
from workers.inference.protocols import Vlm


class FrameResult(NamedTuple):
    captured_at: float
    answered_at: float
    is_alert: bool


def is_network_isolated() -> bool:
    return [name for _, name in socket.if_nameindex()] == ["lo"]


class WebuiClient:
    """The server makes one model call at a time, so its best case is a single camera."""

    max_cameras = 1

    def __init__(self, port: int, question: str) -> None:
        self._address = f"127.0.0.1:{port}"
        self._question = question
        self.client = httpx.Client(base_url=f"http://{self._address}", timeout=120, trust_env=False)
        self._results: dict[str, dict[int, FrameResult]] = {}

    def start_stream(self, url: str) -> str:
        session_id = str(len(self._results))
        self._results[session_id] = {}
        ready = threading.Event()
        threading.Thread(target=self._receive_results, args=(session_id, ready), daemon=True).start()
        wait_until(ready.is_set, description="the prompt")
        self.client.post("/api/rtsp/start", json={"rtsp_url": url, "session_id": session_id}).raise_for_status()
        return session_id

    def stop_stream(self, session_id: str) -> list[FrameResult]:
        self.client.post("/api/rtsp/stop", json={"session_id": session_id}).raise_for_status()
        return list(self._results[session_id].values())

    def _receive_results(self, session_id: str, ready: threading.Event) -> None:
        url = f"ws://{self._address}/ws?session_id={session_id}"
        with suppress(ConnectionClosed), connect(url, proxy=None) as websocket:
            websocket.send(json.dumps({"type": "update_prompt", "prompt": self._question, "max_tokens": 1}))
            for message in map(json.loads, websocket):
                if message["type"] == "prompt_updated":
                    ready.set()
                elif message["type"] == "vlm_response" and (metrics := message["metrics"])["total_inferences"]:
                    now, is_alert = time.time(), message["text"].lower().startswith("yes")
                    result = FrameResult(now - metrics["last_latency_ms"] / 1000, now, is_alert)
                    self._results[session_id].setdefault(metrics["total_inferences"], result)


@contextmanager
def run_webui(program: Path, vlm: Vlm, question: str) -> Iterator[WebuiClient]:
    if not is_network_isolated():
        raise SystemExit("live-vlm-webui contacts external hosts, so loopback must be the only network interface")
    port = find_free_port()
    with _serve_chat_completions(vlm) as api_url, tempfile.TemporaryDirectory() as home:
        command = [program, "--host", "127.0.0.1", "--port", port, "--no-ssl", "--process-every", 1]
        command += ["--api-base", api_url, "--model", vlm.name]
        environment = {"HOME": home, "PATH": os.environ["PATH"]}
        with Path(home, "log").open("w+") as log:
            process = subprocess.Popen([*map(str, command)], env=environment, cwd=home, stdout=log, stderr=log)
            try:
                webui = WebuiClient(port, question)
                wait_until(
                    lambda: webui.client.get("/api/rtsp/status"), 120, "live-vlm-webui", ignored_errors=httpx.HTTPError
                )
                yield webui
            except Exception:
                print(Path(log.name).read_text()[-2000:])
                raise
            finally:
                process.kill()
                process.wait()


@contextmanager
def _serve_chat_completions(vlm: Vlm) -> Iterator[str]:
    """Serve the subset of the chat completions API that live-vlm-webui uses, and yield its base URL."""

    class CompletionHandler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            text, image = request["messages"][0]["content"]
            jpeg = base64.b64decode(image["image_url"]["url"].partition(",")[2])
            [log_odds] = vlm.score_questions([jpeg], [text["text"]])
            body = json.dumps({"choices": [{"message": {"content": "Yes" if log_odds > 0 else "No"}}]}).encode()
            with suppress(ConnectionError):
                self.send_response(200)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    with HTTPServer(("127.0.0.1", 0), CompletionHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()
