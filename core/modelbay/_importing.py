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
        return import_module(name)
    finally:
        gc.freeze()
        gc.unfreeze()
        gc.enable()
