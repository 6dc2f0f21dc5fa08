"""One bug at a time is planted in the scaffold's adapter, and a check of the suite must catch it."""

import importlib
import sys

import pytest

from modelbay.testing import new_plugin

REQUEST, ENTRY, READ, RENAMED = "a_request", "entry_decides", "as_expected", "renamed_key"
PROBE = "    async def probe("
PARTS = "    def _part("


def before(anchor, code):
    return anchor, f"    {code}\n\n{anchor}"


#: The check that catches it, the text to replace, and its replacement.
BUGS = {
    "the system prompt is dropped": (REQUEST, "in request.messages]", 'in request.messages if m.role != "system"]'),
    "only the last turn is sent": (REQUEST, "in request.messages]", "in request.messages[-1:]]"),
    "turns are reversed": (REQUEST, "in request.messages]", "in request.messages[::-1]]"),
    "every turn is the user's": (REQUEST, '"role": m.role', '"role": "user"'),
    "only a message's first part is sent": (REQUEST, "in m.parts]", "in m.parts[:1]]"),
    "long text is cut": (REQUEST, "part.text}", "part.text[:8000]}"),
    "media becomes a placeholder": (
        REQUEST,
        '\n    raise CapabilityError("this API takes',
        '\n    return ("this API takes',
    ),
    "media is a bad request": (
        REQUEST,
        '\n    raise CapabilityError("this API takes',
        '\n    raise ValueError("this API takes',
    ),
    "a result's media is dropped": (REQUEST, " and not part.media", ""),
    "a failed tool looks fine": (REQUEST, "part.is_error", "False"),
    "past arguments are dropped": (REQUEST, "part.arguments", "{}"),
    "tools are dropped": (REQUEST, "if request.tools:", "if False:"),
    "descriptions are dropped": (REQUEST, "tool.description", '""'),
    "tool_choice is dropped": (REQUEST, "if request.tool_choice:", "if False:"),
    "strict is ignored": (REQUEST, " or any(tool.strict for tool in request.tools)", ""),
    "settings are dropped": (REQUEST, "translate_settings(request, SETTINGS)", "{}"),
    "a temperature of 0 is dropped": (
        REQUEST,
        "translate_settings(request, SETTINGS)",
        "{k: v for k, v in translate_settings(request, SETTINGS).items() if v}",
    ),
    "seed is accepted and ignored": (REQUEST, '"stop": "stop"}', '"stop": "stop", "seed": None}'),
    "top_p is sent as temperature": (REQUEST, '"stop": "stop"}', '"stop": "stop", "top_p": "temperature"}'),
    "no stream is asked for": (REQUEST, '"stream": streaming', '"stream": False'),
    "tools outlive their call": (
        REQUEST,
        "body: Json = {",
        'body = vars(self).setdefault("kept", {})\n        body |= {',
    ),
    "the model is hard-coded": (ENTRY, '"model": self.model', '"model": "acme-small"'),
    "the key is sent as its reference": (ENTRY, "api_key.reveal()", "api_key"),
    "the key is in the URL": ("secret", '/v1/generate"', '/v1/generate?key={self.options.api_key.reveal()}"'),
    "the environment's key wins": (
        "ambient",
        "self.options.api_key.reveal()",
        "__import__('os').getenv('ACME_API_KEY') or self.options.api_key.reveal()",
    ),
    "signing blocks the event loop": (
        "timeout",
        *before(PROBE, "async def authorize(self, *sent): return __import__('time').sleep(0.46) or sent[2]"),
    ),
    "an unknown finish word is a stop": (
        "finish_word",
        "REASONS.get(finish)",
        "REASONS.get(finish, FinishReason.STOP)",
    ),
    "a cut answer is a stop": (READ, '"length": FinishReason.MAX_TOKENS', '"length": FinishReason.STOP'),
    "fragments are stripped": (READ, '"text", str, "parts[]"))', '"text", str, "parts[]").strip())'),
    "spent credit is a rate limit": (READ, '["out_of_credit"]', '["no_credit"]'),
    "missing usage is zero": (RENAMED, 'required(usage, "output", int, "usage")', 'usage.get("output", 0)'),
    "missing arguments are none": (
        RENAMED,
        'required(part, "arguments", dict, "parts[]")',
        'part.get("arguments", {})',
    ),
    "unknown parts are skipped": ("kind_of", 'raise drift("parts[].type", "is unknown", part)', "pass"),
    "new metadata is refused": (
        "metadata",
        "finish = required(",
        "[][0] if len(document) > 3 else 0; finish = required(",
    ),
    "a cut stream is taken for whole": (
        "a_cut",
        *before(
            PARTS, "def close(self): self.ended or self._ending({'finish': 'stop', 'usage': dict(input=1, output=1)})"
        ),
    ),
    "every error is a bad request": (
        "typed",
        *before(PARTS, "error = classmethod(lambda *_: __import__('modelbay').InvalidRequestError('No'))"),
    ),
}


@pytest.fixture
def check(tmp_path, monkeypatch, failures):
    """Runs checks on the scaffold, with `old` replaced by `new` in its source."""
    project = new_plugin("acme", tmp_path)
    monkeypatch.syspath_prepend(project / "src")

    def check(only, old=None, new=None):
        if old:
            [file] = [file for file in project.glob("src/*/*") if old in file.read_text()]
            file.write_text(file.read_text().replace(old, new))
        plugins = {"toy": importlib.import_module("modelbay_acme")}
        return failures(None, only, plugins, recordings=project / "tests/recordings")

    yield check
    for name in [name for name in sys.modules if name.startswith("modelbay_acme")]:
        del sys.modules[name]


def test_the_scaffold_itself_passes(check):
    assert check("") == {}


@pytest.mark.parametrize("bug", BUGS)
def test_the_bug_is_caught(check, bug):
    assert check(*BUGS[bug])
