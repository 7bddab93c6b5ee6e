"""An OpenAI-compatible server on loopback that answers from a Script."""

import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from dspy import lm15
from scripted import Script


class StubServer(ThreadingHTTPServer):
    """`queue` holds (status, body) replies to send before any scripted one."""

    request_queue_size = 128

    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.models = {"data": [{"id": "stub", "max_model_len": 16384}]}
        self.script, self.has_logprobs, self.retry_after = Script(), False, "0"
        self.bodies, self.headers_seen, self.queue = [], [], []
        self.batches, self.template, self.metrics = [], "<user>Hello.", None

    def as_vllm(self):
        self.models["data"][0]["owned_by"], self.has_logprobs = "vllm", True
        return self

    def batch(self, body):
        self.batches.append(body)
        replies = [self.chat(body | {"messages": each}) for each in body["messages"]]
        if failures := [each for each in replies if each[0] != 200]:
            return failures[0]
        choices = [x["choices"][0] | {"index": index} for index, (_, x) in enumerate(replies)]
        return 200, {"choices": choices[::-1], "usage": {"prompt_tokens": 9 * len(choices)}}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A client that gave up is no error."""

    def chat(self, body):
        self.bodies.append(body)
        if self.queue:
            return self.queue.pop(0)
        if body.get("logprobs") and not self.has_logprobs:
            return 400, {"error": {"message": "This server has no logprobs."}}
        fields = ("model", "messages", "response_format", "logprobs", "top_logprobs")
        request = lm15.request_from_openai_chat({key: body[key] for key in fields if key in body})
        reply = self.script.complete(request)
        choice = {"message": {"role": "assistant", "content": reply.text}, "finish_reason": "stop"}
        if reply.logprobs:
            tops = [
                [{"token": x.token, "logprob": x.logprob} for x in y.top] for y in reply.logprobs
            ]
            choice["logprobs"] = {"content": [top[0] | {"top_logprobs": top} for top in tops]}
        usage = {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10}
        return 200, {"model": body["model"], "choices": [choice], "usage": usage}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        page = {"/v1/models": self.server.models, "/metrics": self.server.metrics}.get(self.path)
        self._send(*((404, {}) if page is None else (200, page)))

    def do_POST(self):
        self.server.headers_seen.append(self.headers)
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        routes = {
            "/v1/chat/completions/batch": self.server.batch,
            "/tokenize": lambda _: (200, {"tokens": [1]}),
            "/detokenize": lambda _: (200, {"prompt": self.server.template}),
        }
        self._send(*routes.get(self.path, self.server.chat)(body))

    def _send(self, status, body):
        if status is None:  # the connection drops
            return
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Retry-After", self.server.retry_after)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


def unused_url():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"http://127.0.0.1:{probe.getsockname()[1]}/v1"
