"""docs/reference.md against the code: every public name, and every field of every public type."""

import dis
import enum
import inspect
import re
from functools import cached_property
from pathlib import Path

import pytest

import modelbay

PAGE = (Path(__file__).parents[2] / "docs/reference.md").read_text(encoding="utf-8")
# An entry is a section whose heading is a name, or a table row whose first cell is one.
ENTRIES = {
    **dict(re.findall(r"^\| `(\w+)` \|(.*)$", PAGE, re.MULTILINE)),
    **dict(re.findall(r"^### `(\w+)`$(.*?)(?=^##|\Z)", PAGE, re.MULTILINE | re.DOTALL)),
}
TYPES = [name for name in modelbay.__all__ if inspect.isclass(getattr(modelbay, name))]
FUNCTIONS = [name for name in modelbay.__all__ if inspect.isfunction(getattr(modelbay, name))]


def fields_of(kind):
    """The public attributes of an instance: declared, computed, or set by `__init__`."""
    if issubclass(kind, enum.Enum):
        return set(kind.__members__)
    names = set()
    for base in kind.__mro__:
        if base.__module__.startswith("modelbay"):
            members = vars(base)
            names |= {name for name, hint in inspect.get_annotations(base).items() if "ClassVar" not in str(hint)}
            names |= {name for name, member in members.items() if isinstance(member, property | cached_property)}
            if inspect.isfunction(members.get("__init__")):
                steps = dis.get_instructions(members["__init__"])
                names |= {step.argval for step in steps if step.opname == "STORE_ATTR"}
    return {name for name in names if not name.startswith("_")}


def test_the_entries_are_the_exports():
    assert sorted(ENTRIES) == sorted(modelbay.__all__)


@pytest.mark.parametrize("name", TYPES)
def test_a_type_has_all_its_fields_and_no_others(name):
    kind = getattr(modelbay, name)
    public_bases = [base for base in kind.__mro__[1:] if base.__name__ in TYPES]
    own = fields_of(kind).difference(*map(fields_of, public_bases))
    assert own - set(re.findall(r"`(\w+)[`:]", ENTRIES[name])) == set()
    assert set(re.findall(r"`(\w+): ", ENTRIES[name])) - fields_of(kind) == set()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_has_all_its_arguments(name):
    arguments = inspect.signature(getattr(modelbay, name)).parameters
    assert set(arguments) - set(re.findall(r"\w+", ENTRIES[name])) == set()
