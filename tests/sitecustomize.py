"""Python runs this in each process that a test starts, since this folder is on their PYTHONPATH."""

import atexit
import gc

# Taking the libraries' modules apart at the exit is a third of a short process's time.
atexit.register(gc.freeze)
# And looking for garbage among them while they load is a seventh.
gc.set_threshold(10_000)
