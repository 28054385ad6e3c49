"""A shop for the examples. It keeps its books in memory, and prints each payment.

It pays whenever it is asked, also for a key that it has seen, so a repeated write shows.

  GET  /orders/ID  an order, or null
  GET  /sales      a night's sales in cents, by seller
  POST /           pays {"name", "cents", "key"}, and returns the receipt
  GET  /KEY        the receipt of the payment with that key, or null
"""

import argparse
import itertools
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

ORDERS = {
    "A17": {"id": "A17", "cents": 1250, "item": "mug"},
    "B42": {"id": "B42", "cents": 8900, "item": "kettle"},
    "G03": {"id": "G03", "cents": 1500, "item": "gift card"},
}
SALES = {"north": 10000, "east": 20000, "south": 30000}

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("port", type=int, nargs="?", default=8350)
parser.add_argument("--drop", metavar="NAME", help="pay this name, then hang up without a reply")
parser.add_argument("--hang", metavar="NAME", help="pay this name, then keep the caller waiting")
options = parser.parse_args()

receipts: dict[str | None, str] = {}
numbers = itertools.count(1)


class Shop(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        match urlsplit(self.path).path.split("/")[1:]:
            case ["orders", order_id]:
                self.reply(ORDERS.get(order_id))
            case ["sales"]:
                self.reply(SALES)
            case [key]:
                self.reply(receipts.get(key))
            case _:
                self.send_error(404)

    def do_POST(self) -> None:
        payment = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        receipt = receipts[payment.get("key")] = f"receipt-{next(numbers)}"
        print(f"The shop paid {payment['name']} {payment['cents']} cents: {receipt}", flush=True)
        if payment["name"] == options.hang:
            self.rfile.read()  # Returns when the caller has gone.
        elif payment["name"] != options.drop:
            self.reply(receipt)

    def reply(self, value: object) -> None:
        self.send_response_only(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())


with ThreadingHTTPServer(("127.0.0.1", options.port), Shop) as server:
    print(f"export SHOP_URL=http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
