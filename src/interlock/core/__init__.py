"""Records, errors and rules. Nothing here does I/O."""
