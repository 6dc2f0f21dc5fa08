"""Imports that lie on the way to a program's first answer."""

import gc
import sys
from importlib import import_module
from types import ModuleType


def import_quickly(name: str) -> ModuleType:
    """An import makes objects that last, and collecting among them again and again would add a fifth to a start.

    Only a first import skips that: garbage that is moved to the oldest generation stays for long, so reloads add none.
    """
    if name in sys.modules or not gc.isenabled() or gc.get_freeze_count():
        return import_module(name)
    gc.disable()
    try:
        return _import_on_a_large_stack(name)
    finally:
        gc.freeze()
        gc.unfreeze()
        gc.enable()


def _import_on_a_large_stack(name: str) -> ModuleType:
    return import_module(name)


# CPython keeps frames in chunks of 16 kB, and maps and unmaps a chunk each time that a call crosses into it. Nested
# imports do so thousands of times. A frame that asks for this many slots gets one chunk with room for all of them.
_import_on_a_large_stack.__code__ = _import_on_a_large_stack.__code__.replace(co_stacksize=20_000)
