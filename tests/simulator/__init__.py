"""Runs the real engine on a fake clock, against a fake outside world, from one seed."""
