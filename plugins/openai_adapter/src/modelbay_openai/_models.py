"""What is known of OpenAI's own models, by name. A name that is not here is unknown, and works."""

import re
from typing import Literal

from modelbay import Capabilities

#: How a model is asked to cache for longer: with marks and a lifetime, or with a retention policy.
Caching = Literal["breakpoints", "retention"]

_ANY = Capabilities(video=False)
_TEXT = _ANY.replace(tools=True, live=False)
_LEGACY = _TEXT.replace(audio=False, structured_output=False, reasoning=False, sampling=True)
_MODERN = _TEXT.replace(image=True, pdf=True, structured_output=True)
_THINKER = _MODERN.replace(reasoning=True, sampling=False)

_CAPABILITIES = (
    (r"gpt-35-turbo(-16k)?|gpt-3\.5-turbo(-16k)?", _LEGACY.replace(image=False, pdf=False)),
    (r"gpt-4(-turbo)?", _LEGACY),
    (r"gpt-4o(-mini)?|gpt-4\.1(-mini|-nano)?", _MODERN.replace(audio=False, reasoning=False, sampling=True)),
    (r"gpt-4o(-mini)?-audio-preview|gpt-audio(-mini)?", _ANY.replace(tools=True, audio=True, reasoning=False)),
    (r"gpt-4o(-mini)?-realtime-preview|gpt-realtime(-.+)?", _ANY.replace(tools=True, audio=True, live=True)),
    (r"o3-mini", _THINKER.replace(image=False, pdf=None)),
    (r"o[13](-pro)?|o4-mini|gpt-5(-mini|-nano|-pro|-codex)?", _THINKER),
    # These take sampling settings only while reasoning is off, so the vendor decides.
    (r"gpt-5\.[1-6](-mini|-nano|-pro|-codex)?", _THINKER.replace(sampling=None)),
)


def capabilities_of(model: str) -> Capabilities:
    name = _base_name(model)
    return next((known for pattern, known in _CAPABILITIES if re.fullmatch(pattern, name)), _ANY)


def caching_of(model: str) -> Caching | None:
    name = _base_name(model)
    if version := re.match(r"gpt-(\d)(?:\.(\d+))?(?:-|$)", name):
        number = int(version[1]), int(version[2] or 0)
        if number >= (5, 6):
            return "breakpoints"
        if name in ("gpt-4.1", "gpt-5", "gpt-5-codex") or (number >= (5, 1) and name == version[0]):
            return "retention"
    return None


def _base_name(model: str) -> str:
    """The name without a fine-tune's wrapping or a snapshot's date."""
    name = model.split(":")[1] if model.startswith("ft:") else model
    return re.sub(r"-(\d{4}-\d\d-\d\d|\d{4})$", "", name)
