"""Loopback servers that speak the streaming wire formats of OpenAI (Responses and Chat Completions) and Anthropic.

    with Anthropic(Refusal(429, retry_after=60), Reply("Hello.")) as provider:
        Agent("a", model=provider.name)  # with the variables of provider.environment()

The nth request gets the nth entry of the script, and the last entry repeats.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

INPUT_TOKENS, OUTPUT_TOKENS = 1000, 100


class Reply(NamedTuple):
    text: str = ""
    calls: tuple = ()
    """Pairs of a tool's name and its arguments."""
    signature: str | None = None
    """Opaque data that comes with some reasoning, and that the provider wants back."""
    cut: str | None = None
    """Stops in the middle of the last call's arguments: `cleanly`, as a proxy does, or `abruptly`."""


class Refusal(NamedTuple):
    status: int
    retry_after: int | None = None
    message: str = "Try again later."


def halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


class Provider:
    path: str
    name: str
    """The model's name for Pydantic AI."""
    prefix: str
    """Of the variables that configure the provider's SDK."""

    def __init__(self, *script):
        self.requests = []
        provider = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self):
                assert self.path.partition("?")[0] == provider.path, self.path
                provider.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                number = len(provider.requests)
                reply = script[min(number, len(script)) - 1]
                self.refuse(reply) if isinstance(reply, Refusal) else self.stream(reply, number)

            def refuse(self, refusal):
                kind = {400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error"}
                error = {"type": kind.get(refusal.status, "api_error"), "message": refusal.message}
                body = json.dumps({"type": "error", "error": error}).encode()
                waiting = {} if refusal.retry_after is None else {"Retry-After": refusal.retry_after}
                self.begin(refusal.status, {"Content-Type": "application/json", "Content-Length": len(body)} | waiting)
                self.wfile.write(body)

            def stream(self, reply, number):
                self.begin(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
                second_half = reply.cut and json.dumps(halves(json.dumps(reply.calls[-1][1]))[1])
                for event in provider.events(reply, number):
                    data = event if isinstance(event, str) else json.dumps(event)
                    if reply.cut and second_half in data:
                        break
                    name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
                    self.chunk(f"{name}data: {data}\n\n".encode())
                if reply.cut != "abruptly":
                    self.chunk(b"")

            def begin(self, status, headers):
                self.send_response(status)
                for name, value in (headers | {"Connection": "close"}).items():
                    self.send_header(name, str(value))
                self.end_headers()

            def chunk(self, data):
                self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()

    def environment(self):
        """What makes the model's `name` lead to this server."""
        base = self.url + ("/v1" if self.prefix == "OPENAI" else "")
        return {f"{self.prefix}_BASE_URL": base, f"{self.prefix}_API_KEY": "test-key", "NO_PROXY": "127.0.0.1"}


class OpenAIChat(Provider):
    path, name, prefix = "/v1/chat/completions", "openai-chat:gpt-4o", "OPENAI"

    def events(self, reply, number):
        head = {"id": f"chatcmpl-{number}", "object": "chat.completion.chunk", "created": 1, "model": "gpt-4o"}

        def chunk(delta, finish_reason=None):
            return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}

        yield chunk({"role": "assistant"})
        for piece in filter(None, halves(reply.text)):
            yield chunk({"content": piece})
        for index, (name, arguments) in enumerate(reply.calls):
            opening = {"index": index, "id": f"call_{number}_{index}", "type": "function"}
            yield chunk({"tool_calls": [{**opening, "function": {"name": name, "arguments": ""}}]})
            for piece in halves(json.dumps(arguments)):
                yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
        yield chunk({}, "tool_calls" if reply.calls else "stop")
        usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
        yield {**head, "choices": [], "usage": {**usage, "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS}}
        yield "[DONE]"

    @staticmethod
    def calls_and_results(request):
        """The ids of the calls in a request, and the results by call id."""
        messages = request["messages"]
        calls = [call["id"] for message in messages for call in message.get("tool_calls", ())]
        return calls, {each["tool_call_id"]: each["content"] for each in messages if each["role"] == "tool"}


class OpenAIResponses(Provider):
    path, name, prefix = "/v1/responses", "openai:gpt-6.1-sol", "OPENAI"

    def events(self, reply, number):
        for sequence, event in enumerate(self._events(reply, number)):
            yield {**event, "sequence_number": sequence}

    def _events(self, reply, number):
        response = {"id": f"resp_{number}", "object": "response", "created_at": 1, "model": "gpt-6.1-sol", "output": []}
        response |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
        yield {"type": "response.created", "response": {**response, "status": "in_progress"}}
        items = []
        if reply.signature:
            items.append(
                {"type": "reasoning", "id": f"rs_{number}", "summary": [], "encrypted_content": reply.signature}
            )
        if reply.text:
            content = [{"type": "output_text", "text": reply.text, "annotations": []}]
            items.append({"type": "message", "id": f"msg_{number}", "role": "assistant", "content": content})
        for index, (name, arguments) in enumerate(reply.calls):
            ids = {"id": f"fc_{number}_{index}", "call_id": f"call_{number}_{index}"}
            items.append({"type": "function_call", **ids, "name": name, "arguments": json.dumps(arguments)})
        for index, item in enumerate(items):
            where = {"output_index": index, "item_id": item["id"]}
            blank = {field: type(item[field])() for field in ("content", "arguments") if field in item}
            yield {"type": "response.output_item.added", "output_index": index, "item": item | blank}
            for piece in halves(reply.text) if "content" in item else ():
                yield {"type": "response.output_text.delta", **where, "content_index": 0, "delta": piece}
            for piece in halves(item["arguments"]) if "arguments" in item else ():
                yield {"type": "response.function_call_arguments.delta", **where, "delta": piece}
            yield {"type": "response.output_item.done", "output_index": index, "item": item}
        usage = {
            "input_tokens": INPUT_TOKENS,
            "output_tokens": OUTPUT_TOKENS,
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        }
        yield {
            "type": "response.completed",
            "response": {**response, "status": "completed", "output": items, "usage": usage},
        }

    @staticmethod
    def calls_and_results(request):
        items = request["input"]
        calls = [item["call_id"] for item in items if item.get("type") == "function_call"]
        return calls, {item["call_id"]: item["output"] for item in items if item.get("type") == "function_call_output"}


class Anthropic(Provider):
    path, name, prefix = "/v1/messages", "anthropic:claude-sonnet-4-6", "ANTHROPIC"

    def events(self, reply, number):
        message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": "claude-sonnet-4-6"}
        usage = {"input_tokens": INPUT_TOKENS, "output_tokens": 1}
        yield {"type": "message_start", "message": {**message, "content": [], "stop_reason": None, "usage": usage}}
        blocks = []
        if reply.signature:
            deltas = [
                {"type": "thinking_delta", "thinking": "Hm."},
                {"type": "signature_delta", "signature": reply.signature},
            ]
            blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
        if reply.text:
            deltas = [{"type": "text_delta", "text": piece} for piece in halves(reply.text)]
            blocks.append(({"type": "text", "text": ""}, deltas))
        for index, (name, arguments) in enumerate(reply.calls):
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in halves(json.dumps(arguments))]
            blocks.append(({"type": "tool_use", "id": f"call_{number}_{index}", "name": name, "input": {}}, deltas))
        for index, (block, deltas) in enumerate(blocks):
            yield {"type": "content_block_start", "index": index, "content_block": block}
            for delta in deltas:
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        ending = {"stop_reason": "tool_use" if reply.calls else "end_turn", "stop_sequence": None}
        yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": OUTPUT_TOKENS}}
        yield {"type": "message_stop"}

    @staticmethod
    def calls_and_results(request):
        blocks = [block for message in request["messages"] for block in message["content"]]
        results = {each["tool_use_id"]: each["content"] for each in blocks if each["type"] == "tool_result"}
        texts = {call: content if isinstance(content, str) else content[0]["text"] for call, content in results.items()}
        return [block["id"] for block in blocks if block["type"] == "tool_use"], texts
