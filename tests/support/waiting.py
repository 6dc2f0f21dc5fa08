"""Waiting for what another thread or process does."""

import time


def eventually(condition):
    """Whether `condition()` holds within 20 seconds."""
    deadline = time.monotonic() + 20
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True
