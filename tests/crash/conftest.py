import pytest
from support.fleet import Fleet, Hold


@pytest.fixture
def fleet(processes, shop):
    fleet = Fleet(processes, shop)
    with fleet.client:
        yield fleet
    for hook in (shop.before_write, shop.after_write):
        if isinstance(hook, Hold):
            hook.release()
