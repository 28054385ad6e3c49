import time


def until(condition, timeout=60, pause=0.005):
    """Returns the condition's first true value. A long wait looks less often, which leaves the cores to the work."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < timeout, f"{condition} did not hold within {timeout} seconds"
        time.sleep(max(pause, min(waited / 20, 0.04)))
    return value
