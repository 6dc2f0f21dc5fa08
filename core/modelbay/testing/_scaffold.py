"""Writes a new provider distribution, from a template in which the provider is called acme."""

import re
from pathlib import Path

from modelbay._values import UsageError

_TEMPLATE = Path(__file__).with_name("_template")
_NAME = re.compile(r"[a-z][a-z0-9]*([-_][a-z0-9]+)*")
_MAX_NAME_CHARS = 40


def new_plugin(name: str, parent: Path) -> Path:
    """Write the distribution `modelbay-<name>`, with the provider `name`, into a new folder in `parent`.

    Returns:
        The new folder.

    Raises:
        UsageError: The name is not lower-case words of letters and digits, or the folder exists or cannot be made.
    """
    if not _NAME.fullmatch(name) or len(name) > _MAX_NAME_CHARS:
        raise UsageError(
            f"{name[:80]!r} cannot name a provider. Use up to {_MAX_NAME_CHARS} lower-case letters and digits, "
            "with a letter first and single hyphens between words, such as acme or acme-cloud"
        )
    words = re.split("[-_]", name)
    if words[0] == "modelbay":
        raise UsageError("give the provider's name alone, such as acme; `modelbay-` is added for you")
    spellings = {
        "modelbay-acme": "-".join(["modelbay", *words]),
        "modelbay_acme": "_".join(["modelbay", *words]),
        "acme": name,
        "Acme": "".join(word.capitalize() for word in words),
        "ACME": "_".join(words).upper(),
    }

    def renamed(text: str) -> str:
        return re.sub("|".join(spellings), lambda found: spellings[found[0]], text)

    folder = Path(parent, spellings["modelbay-acme"])
    try:
        folder.mkdir()
    except FileExistsError:
        raise UsageError(f"{folder} exists already; move it away, or choose another name") from None
    except OSError as error:
        raise UsageError(f"cannot make {folder}: {error.strerror}") from None
    # The suffix keeps linters, test runners and packagers from taking the templates for files of modelbay's own.
    for template in _TEMPLATE.rglob("*.template"):
        path = folder / renamed(str(template.relative_to(_TEMPLATE).with_suffix("")))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(renamed(template.read_text(encoding="utf-8")), encoding="utf-8")
    return folder
