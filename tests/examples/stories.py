"""Each example, as its README tells it. A story takes the folder of installed programs, and an empty one to work in."""

import json
import re
import signal

from support.waiting import until

from .terminal import CHECKOUT, PATIENCE, Terminal, commands_in


def wait_in(output):
    return re.search(r"interlock reject (\w+)", output)[1]


def support_desk(programs, scratch):
    with Terminal(programs, scratch, "support_desk") as terminal:
        terminal.open_shop()
        assert "About your order: receipt-1" in terminal.type("A17")
        assert re.search("About your order: .*Gift cards are not refunded", terminal.type("G03"))

        terminal.words["WAIT"] = wait_in(terminal.type("B42", code=3))
        assert "self_approval" in terminal.type("approve", code=1)
        assert terminal.paid == [("A17", 1250)]

        terminal.type("principals create")
        terminal.type("INTERLOCK_TOKEN")
        assert "About your order: receipt-2" in terminal.type("B42")
        terminal.type("kill")
        assert terminal.paid == [("A17", 1250), ("B42", 8900)]


def nightly_payout(programs, scratch):
    with Terminal(programs, scratch, "nightly_payout") as terminal:
        shop = terminal.open_shop()
        worker = terminal.background("worker")
        run = terminal.words["ID"] = worker.says(r"(\w+) +app:payout +waiting")[1]
        inbox = terminal.type("inbox")
        assert "fee of 2%" in inbox
        terminal.words["WAIT"] = wait_in(inbox)

        terminal.type("kill")
        worker.ends()
        terminal.type("sed")
        worker = terminal.background("worker")
        assert terminal.paid == []

        terminal.type("answer")
        shop.says("paid east")
        terminal.type("kill -9")
        worker.ends(-signal.SIGKILL)
        assert terminal.paid == [("north", 9800), ("east", 19600)]

        worker = terminal.background("worker")
        worker.says(rf"{run} +app:payout +completed")
        worker.says(r"waiting \(question\)")
        assert re.search("east.*resolved as applied by reconciler", terminal.type("show"))
        assert "fee of 3%" in terminal.type("inbox")
        terminal.type("kill")
        assert terminal.paid == [("north", 9800), ("east", 19600), ("south", 29400)]


def mcp_client(programs, scratch):
    with Terminal(programs, scratch, "mcp_client") as terminal:
        terminal.variables["INTERLOCK_MCP_PATIENCE_SECONDS"] = str(PATIENCE)  # A busy machine is a slow person.
        terminal.open_shop()
        terminal.type("before.json")
        assert terminal.paid == [("A17", 1250)] * 2

        client = terminal.background("after.json")
        client.says("Error executing tool refund")
        look = terminal.next("inbox")
        inbox = until(lambda: re.search("(?s)Likely duplicate.*", terminal.run(look)), PATIENCE)[0]
        terminal.words["WAIT"] = wait_in(inbox)
        terminal.type("reject")
        assert "It was paid." in client.ends()
        terminal.type("kill")
        assert terminal.paid == [("A17", 1250)] * 3


def pydantic_ai_agent(programs, scratch):
    page = (CHECKOUT / "docs/pydantic-ai.md").read_text(encoding="utf-8")
    enter, run = commands_in(page.partition("## The example")[2].partition("\n## ")[0])
    with Terminal(programs, scratch, enter.removeprefix("cd examples/"), [run, run]) as terminal:
        refunds = terminal.folder / "refunds.jsonl"
        wait = wait_in(terminal.type("run", code=3))
        assert not refunds.exists()
        terminal.run(f"interlock approve {wait}")
        assert "refunded 1250 cents of A17" in terminal.type("run")
        assert json.loads(refunds.read_text(encoding="utf-8")) == {"order_id": "A17", "cents": 1250}


STORIES = [support_desk, nightly_payout, mcp_client, pydantic_ai_agent]
