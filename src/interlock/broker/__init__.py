"""The browser broker: the one process that holds the debugging pipe of Chromium."""
