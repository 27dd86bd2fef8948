"""A scripted OpenAI-compatible server."""

import json
import math
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def build_completion(probabilities=None, text="A cat.", **message_fields):
    top_logprobs = [
        {"token": token, "logprob": math.log(probability)} for token, probability in (probabilities or {}).items()
    ]
    return 200, {
        "choices": [
            {
                "message": {"content": text, **message_fields},
                "logprobs": probabilities and {"content": [{"top_logprobs": top_logprobs}]},
            }
        ]
    }


class FakeOpenAiHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.model_list_requests.append(self)
        self.send_json(200, {"data": self.server.models})

    def do_POST(self):
        self.body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(self)
        if reply := self.server.handle_completion(self):
            self.send_json(*reply)

    def send_json(self, status, document):
        self.send_response(status)
        self.send_header("Retry-After", "0")
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def log_message(self, *_):
        pass


class FakeOpenAiServer(ThreadingHTTPServer):
    request_queue_size = 64
