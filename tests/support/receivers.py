"""Loopback stand-ins for a webhook's receiver, Slack's Web API and Feishu's Open API, and senders of deliveries."""

import base64
import hashlib
import hmac
import json
import os
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cryptography.hazmat.primitives import ciphers, padding

WEBHOOK_SECRET = "whsec_" + base64.b64encode(b"a made-up secret of 32 bytes....").decode()


def signed(delivery_id, body, at=None, secret=WEBHOOK_SECRET):
    """The headers, worked out from the specification and not by the library that the product uses."""
    at, key = str(int(time.time() if at is None else at)), base64.b64decode(secret.removeprefix("whsec_"))
    mac = hmac.digest(key, f"{delivery_id}.{at}.".encode() + body, "sha256")
    return {
        "webhook-id": delivery_id,
        "webhook-timestamp": at,
        "webhook-signature": f"v1,{base64.b64encode(mac).decode()}",
    }


class Service:
    """`faults` are answers, as status, body and headers, for the next requests. `received` has what it accepted."""

    def __init__(self):
        self.received, self.faults, self.asked_at = [], [], []
        self.answering = threading.Event()
        self.answering.set()
        service = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                service.asked_at.append(time.monotonic())
                service.answering.wait(60)
                status, answer, headers = (
                    service.faults.pop(0) if service.faults else (*service.take(self.path, self.headers, body), {})
                )
                self.send_response(status)
                for name, value in (headers | {"Content-Length": len(sent := json.dumps(answer).encode())}).items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(sent)

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()


class Receiver(Service):
    def take(self, path, headers, body):
        expected = signed(headers["webhook-id"], body, int(headers["webhook-timestamp"]))["webhook-signature"]
        if expected not in headers["webhook-signature"].split():
            return 401, {}
        self.received.append(json.loads(body) | {"id": headers["webhook-id"]})
        return 200, {}


class Slack(Service):
    token = "xoxb-made-up-token"

    def take(self, path, headers, body):
        message = json.loads(body)
        if path != "/api/chat.postMessage":
            return 404, {"ok": False, "error": "unknown_method"}
        if headers["Authorization"] != f"Bearer {self.token}":
            return 200, {"ok": False, "error": "invalid_auth"}
        if any(not 1 <= len(block["text"]["text"]) <= 3000 for block in message["blocks"]):
            return 200, {"ok": False, "error": "invalid_blocks"}
        self.received.append(message)
        return 200, {"ok": True, "channel": message["channel"], "ts": f"{time.time():.6f}"}


class Lark(Service):
    app_id, app_secret = "cli_made_up", "made-up-app-secret"
    encrypt_key, verification_token = "made-up-encrypt-key", "made-up-verification"

    def __init__(self):
        super().__init__()
        self.tokens = []

    def take(self, path, headers, body):
        sent = json.loads(body)
        if path == "/open-apis/auth/v3/tenant_access_token/internal":
            if sent != {"app_id": self.app_id, "app_secret": self.app_secret}:
                return 200, {"code": 10014, "msg": "app secret invalid"}
            self.tokens.append(f"t-{os.urandom(8).hex()}")
            return 200, {"code": 0, "msg": "ok", "tenant_access_token": self.tokens[-1], "expire": 7200}
        if headers["Authorization"].removeprefix("Bearer ") not in self.tokens:
            return 400, {"code": 99991663, "msg": "Invalid access token for authorization."}
        reply = re.fullmatch(r"/open-apis/im/v1/messages/(\w+)/reply", path)
        if not (reply or path == "/open-apis/im/v1/messages?receive_id_type=chat_id") or len(sent["uuid"]) > 50:
            return 400, {"code": 230001, "msg": "Your request contains an invalid request parameter."}
        if len(body) > 30_000:
            return 400, {"code": 230025, "msg": "The length of the message content reaches its limit."}
        if all(each["uuid"] != sent["uuid"] for each in self.received):
            parts = [part for line in json.loads(sent["content"])["zh_cn"]["content"] for part in line]
            to = reply[1] if reply else sent["receive_id"]
            self.received.append({"uuid": sent["uuid"], "to": to, "text": parts[0]["text"], "parts": parts})
        return 200, {"code": 0, "msg": "success", "data": {}}

    def message(self, message_id, content, sender="ou_known", chat="oc_1", kind="text", **more):
        message = {"message_id": message_id, "chat_id": chat, "message_type": kind, "content": json.dumps(content)}
        header = {
            "event_id": os.urandom(8).hex(),
            "event_type": "im.message.receive_v1",
            "token": self.verification_token,
        }
        who = {"sender_type": "user", "sender_id": {"open_id": sender}}
        return {"schema": "2.0", "header": header, "event": {"sender": who, "message": message | more}}

    def delivery(self, event, at=None, key=None):
        """The `content` and `headers` of a request that brings the event."""
        key, start, padder = key or self.encrypt_key, os.urandom(16), padding.PKCS7(128).padder()
        aes = ciphers.algorithms.AES(hashlib.sha256(key.encode()).digest())
        encryptor = ciphers.Cipher(aes, ciphers.modes.CBC(start)).encryptor()
        hidden = encryptor.update(padder.update(json.dumps(event).encode()) + padder.finalize()) + encryptor.finalize()
        body, at = (
            json.dumps({"encrypt": base64.b64encode(start + hidden).decode()}).encode(),
            str(int(at or time.time())),
        )
        signature = hashlib.sha256(f"{at}nonce{key}".encode() + body).hexdigest()
        headers = {"X-Lark-Request-Timestamp": at, "X-Lark-Request-Nonce": "nonce", "X-Lark-Signature": signature}
        return {"content": body, "headers": headers}
