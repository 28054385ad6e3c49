"""Random programs, as data. Every node has a tag that is unique in its run."""

import itertools

import msgspec

CAPABILITIES = ("guarded", "guarded_checked", "guarded_keyed_hasty", "manual")
WRITES = (*("plain", "checked") * 2, "keyed", "keyed_checked", "keyed_brief", "natural", "asking", *CAPABILITIES)
"""The services that change something. `steps` reads each one's contract from the words of its name."""

_LEAVES = {"write": 10, "insist": 1, "query": 3, "sleep": 2, "ask": 2, "signal": 1, "steers": 1.5, "random": 0.5}
_GROUPS = {"sequence": 3, "parallel": 3, "nested": 1, "child": 1.5, "spawn": 1, "detach": 0.5, "finally": 1}
_ASYNC_GROUPS = {"gather": 3, "race": 3, "timeout": 2, "thread": 0.7, "pool": 1.5, "task group": 1}
OWN_EXECUTION = ("child", "spawn", "detach")


class Node(msgspec.Struct, omit_defaults=True):
    kind: str
    tag: str
    service: str = ""
    is_async: bool = False
    """Of a call, that its step is an `async def`. Of a root, that its workflow is."""
    vital: bool = False
    """If the call fails, so does the program."""
    seconds: float | None = None
    limit: int | None = None
    parts: list["Node"] = []

    def walk(self):
        yield self
        for part in self.parts:
            yield from part.walk()

    def __str__(self):
        words = [self.service, "async" * self.is_async, "vital" * self.vital, f"{self.seconds}s" * bool(self.seconds)]
        parts = f"({', '.join(map(str, self.parts))})" if self.parts else ""
        return " ".join(filter(None, [f"{self.tag}:{self.kind}", *words])) + parts


def encode(node):
    return msgspec.json.encode(node).decode()


decode = msgspec.json.Decoder(Node).decode


def random_plan(random, prefix, for_agent):
    tags = (f"{prefix}{number}" for number in itertools.count())

    # Each plan has favourites, so that some are thick with races and others with questions.
    favour = {kind: random.choice([0.3, 1, 1, 5]) for kind in (*_LEAVES, *_GROUPS, *_ASYNC_GROUPS)}
    services = random.choice([WRITES, random.sample(WRITES, 2), [name for name in WRITES if "checked" in name]])
    nesting = random.choice([0.4, 0.6, 0.9])

    def pick(weights):
        return random.choices(list(weights), [weight * favour[kind] for kind, weight in weights.items()])[0]

    def root(depth, is_async=None):
        is_async = random.random() < 0.6 if is_async is None else is_async
        return Node("sequence", next(tags), is_async=is_async, parts=several(depth, is_async, 1))

    def agent(depth):
        def call():
            if depth < 2 and random.random() < 0.15:
                return Node("child", next(tags), parts=[root(depth + 2)])
            return leaf(True, {kind: _LEAVES[kind] for kind in ("write", "insist", "query")}, CAPABILITIES)

        def round():
            return Node("round", next(tags), parts=[call() for _ in range(random.randint(1, 3))])

        return Node("agent", next(tags), parts=[round() for _ in range(random.randint(1, 2))])

    def several(depth, in_async, least):
        return [node(depth + 1, in_async) for _ in range(random.randint(least, 3 if depth < 2 else 2))]

    def node(depth, in_async):
        if random.random() > nesting / depth or depth > 3:
            return leaf(in_async)
        made = Node(pick(_GROUPS | _ASYNC_GROUPS if in_async else _GROUPS), next(tags))
        if made.kind == "spawn" and random.random() < 0.3:
            made.parts = [agent(depth + 1)]
        elif made.kind in OWN_EXECUTION:
            # Called directly, a child is awaited or not as its own workflow is async or not.
            made.parts = [root(depth + 1, in_async if made.kind == "child" else None)]
        elif made.kind == "thread":
            made.parts = [node(depth + 1, False)]
        elif made.kind in ("nested", "timeout"):
            made.parts = [node(depth + 1, in_async)]
        elif made.kind == "finally":
            made.parts = [node(depth + 1, in_async), leaf(in_async)]
        else:
            made.parts = several(depth, in_async, 2)
        if made.kind == "timeout":
            made.seconds = random.choice([0.01, 0.2, 1.5])
        if made.kind in ("parallel", "pool"):
            made.limit = random.choice([None, None, 1, 2])
        return made

    def leaf(in_async, kinds=_LEAVES, services=services):
        made = Node(pick(kinds), next(tags))
        if made.kind in ("write", "insist", "query"):
            made.service = "query" if made.kind == "query" else random.choice(services)
            made.is_async = in_async and random.random() < 0.85
            made.vital = made.kind != "insist" and random.random() < 0.2
        elif made.kind == "sleep":
            made.seconds = random.choice([0.01, 0.3, 2.0])
        elif made.kind in ("ask", "signal"):
            made.seconds = random.choice([None, None, 0.3, 2.0])
        return made

    return agent(0) if for_agent else root(0)
