"""A clean file of each kind that people write, and how Interlock reads it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from interlock import load_skills
from interlock.gateway.routes import routes_of
from interlock.governance.policy_file import read_policy
from interlock.plugins.manifest import read_contents
from interlock.settings import Settings, load_settings

SETTINGS = """# For the shop in Köln.
db = "störe.db"
lease_seconds = 5
policy = "~/policy.toml"
public_url = "https://interlock.example.com"
browser_allowed_origins = [
    "https://example.com",
    "*.example.org:*",
]

[queues]
mail = 4

[routes.shop]
command = ["npx", "shop"]
env = { CITY = "Köln" }
tools = ["refund"]

[routes.shop.contracts.refund]
risk = "high"
"""

POLICY = """# For the shop in Köln.
[[rule]]
name = "small refunds"
decision = "allow"  # Nobody is asked.
when = 'capability.name == "refund" && args.cents <= 2000'

[[rule]]
name = "strangers"
decision = "deny"
kinds = ["capability", "model"]
when = '''
tainted // Someone else has written here.
&& args.to.exists(each, !each.endsWith("@example.com"))
'''
message = "Not from Köln."
"""

SERVERS = """{
  "mcpServers": {
    "shop": {
      "command": "npx",
      "args": ["-y", "${workspaceFolder}/shop"],
      "env": {"CITY": "Köln"}
    },
    "docs": {"type": "http", "url": "https://example.com/mcp", "headers": {"Key": "${input:key}"}}
  }
}
"""

SKILL = """---
name: "refunds"
description: "How to refund in Köln."
disable-model-invocation: "false"
metadata:
  tags: [shop, money]
---
Look the order up first.
"""

MANIFEST = """name = "till"
version = "1.0.0"
description = "The till in Köln."
capabilities = ["till:refund"]

[remote]
route = "shop"
tools = ["find"]

[[workbench]]
id = "refund"
title = "Refund"
button = "Send"
capability = "refund"
fields = [{ name = "cents", label = "Cents" }]
"""


class Kind(NamedTuple):
    path: str
    clean: str
    meaning: Callable[[str], Any]

    def read(self, content: str | bytes):
        file = Path(self.path)
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return self.meaning(self.path)


def _settings(path):
    return (settings := load_settings()), routes_of(settings)


def _policy(path):
    rules = read_policy(path).rules
    return [rule._replace(condition=rule.condition.source.split()) for rule in rules]


def _skill(path):
    read_skill = load_skills(path).fn
    listed = read_skill.__doc__.splitlines()[1:]
    return listed, "- refunds: " in read_skill.__doc__ and read_skill("refunds")


KINDS = {
    "settings": Kind("interlock.toml", SETTINGS, _settings),
    "policy": Kind("policy.toml", POLICY, _policy),
    "servers": Kind("servers.json", SERVERS, lambda path: routes_of(Settings(mcp_servers=path))),
    "skill": Kind("folder/SKILL.md", SKILL, _skill),
    "manifest": Kind(
        "plugin.toml", MANIFEST, lambda path: read_contents({path: Path(path).read_bytes(), "till.py": b""}).manifest
    ),
}
