import gc
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from interlock.engine.revisions.parsing import parse, parse_expression

TEXT = "[" + "(a.b(c), [d + e]), " * 50 + "]"


@pytest.fixture
def threads_switch_inside_the_parser():
    """A collection runs Python code while a tree is half built, and there another thread can take over."""

    def give_way(phase, info):
        time.sleep(0)

    gc.callbacks.append(give_way)
    yield
    gc.callbacks.remove(give_way)


@pytest.mark.parametrize(
    "read", [lambda: parse(TEXT).body[0].value, lambda: parse_expression(TEXT)], ids=["module", "expression"]
)
def test_threads_can_parse_at_once(threads_switch_inside_the_parser, read):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: len(read().elts), range(200))) == [50] * 200
