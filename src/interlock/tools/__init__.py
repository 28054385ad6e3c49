"""Capabilities for files, commands and a browser."""
