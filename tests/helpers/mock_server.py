"""A mock OpenAI-compatible server on loopback, with replaceable request handlers."""

import json
import re
import threading
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np

DEFAULT_EMBEDDING_DIM = 12
CLOSE_CONNECTION = object()
"""A handler returns this sentinel to close the connection without a response."""


@dataclass
class ErrorResponse:
    status: int
    message: str
    code: str | None = None
    in_list: bool = False
    """Whether the body is a list with one error, as Gemini's is."""


def make_embedding(text, embedding_dim=DEFAULT_EMBEDDING_DIM):
    """Returns small integers, which float16 represents exactly."""
    return (
        np.random.default_rng(zlib.crc32(text.encode())).integers(-99, 99, embedding_dim).tolist()
    )


def make_completion(content, finish_reason="stop"):
    choice = {"message": {"role": "assistant", "content": content}, "finish_reason": finish_reason}
    return {"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 7}}


def get_prompt(body):
    return body["messages"][-1]["content"]


def make_descriptions(body):
    """Returns the sentences that answer an annotation request."""
    facts = get_prompt(body).partition("\n")[0].removeprefix("Facts: ")
    return [f"I {verb} {facts}" for verb in ("report", "note", "observe")]


def make_valid_completion(body):
    """Returns a valid completion that is a pure function of the request's messages."""
    if get_prompt(body).startswith("Facts: "):
        return make_completion("\n".join(make_descriptions(body)))
    checksum = zlib.crc32(json.dumps(body["messages"]).encode())
    legal_actions = re.search(r"Legal actions: (.*)\.", get_prompt(body))[1].split(", ")
    action = legal_actions[checksum % len(legal_actions)]
    return make_completion(
        f"BELIEF: Thought {checksum}.\nACTION: {action}\nMESSAGE: I choose {action}."
    )


def make_embeddings_response(body):
    """Returns the embeddings in reverse order, which the API allows."""
    if not all(text.strip() for text in body["input"]):
        return ErrorResponse(400, "input cannot be an empty string")
    embedding_dim = body.get("dimensions", DEFAULT_EMBEDDING_DIM)
    data = [
        {"index": index, "embedding": make_embedding(text, embedding_dim)}
        for index, text in enumerate(body["input"])
    ]
    return {"data": data[::-1]}


class MockServer(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.chat_handler: Callable = make_valid_completion
        self.embeddings_handler: Callable = make_embeddings_response
        self.chat_requests, self.embedding_requests, self.authorization_headers = [], [], set()
        self.headers, self.queries = [], set()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Ignores the connection errors caused by clients that a test kills."""


class _RequestHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server = self.server
        path, _, query = self.path.partition("?")
        request_log, handler = {
            "/v1/chat/completions": (server.chat_requests, server.chat_handler),
            "/v1/embeddings": (server.embedding_requests, server.embeddings_handler),
        }[path]
        request_log.append(body)
        server.authorization_headers.add(self.headers["Authorization"])
        server.headers.append(self.headers)
        server.queries.add(query)
        response, status = handler(body), 200
        if response is CLOSE_CONNECTION:
            return
        if isinstance(response, ErrorResponse):
            error = {"error": {"message": response.message, "code": response.code}}
            response, status = [error] if response.in_list else error, response.status
        content = (response if isinstance(response, str) else json.dumps(response)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
