import pytest

from modelbay import DriftError, Usage
from modelbay.testing import Canned
from support.google_wire import answer, chunk, saying


def counts(**given):
    return {f"{name}TokenCount": count for name, count in given.items()}


@pytest.mark.parametrize(
    ("reported", "usage", "flagged"),
    [
        (counts(prompt=10, candidates=5, thoughts=30, total=45), Usage(10, 35, None, 30), False),
        (counts(prompt=10, candidates=35, thoughts=30, total=45), Usage(10, 35, None, 30), False),
        (counts(prompt=10, candidates=5, thoughts=30, total=99), Usage(10, 35, None, 30), True),
        (counts(prompt=120, toolUsePrompt=4, cachedContent=100, candidates=5, total=129), Usage(124, 5, 100), False),
        (counts(prompt=10, total=10, novel=3), Usage(10, 0), False),
        (counts(candidates=5), Usage(None, 5), False),
        (counts(prompt=10), Usage(10, None), False),
        (None, None, False),
    ],
)
def test_counts(model, vendor, ask, reported, usage, flagged):
    llm = model(require_usage=False)
    vendor.play(saying(answer("hi", usage=reported)))
    response = ask(llm)
    assert (response.usage, bool(response.attempts[0].notes)) == (usage, flagged)


@pytest.mark.parametrize("reported", [None, counts(prompt=10, candidates=5, pondering=30, total=45)])
def test_missing_or_moved_counts_are_drift(model, vendor, ask, reported):
    llm = model()
    vendor.play(saying(answer("hi", usage=reported)))
    with pytest.raises(DriftError, match="usage"):
        ask(llm)


def test_running_totals_are_not_added_or_erased_and_may_follow_the_finish(model, vendor):
    llm = model()
    events = [
        chunk("a", usage=counts(prompt=110, cachedContent=100, candidates=1, total=111)),
        chunk("b", usage=counts(prompt=110, cachedContent=100, candidates=2, total=112)),
        chunk("c", finish="STOP"),
        {"usageMetadata": counts(prompt=110, cachedContent=None, candidates=3, total=113)},
        {"usageMetadata": {"trafficType": "ON_DEMAND"}},
    ]
    vendor.play(Canned.events(events))
    assert list(llm.stream("Hello"))[-1].usage == Usage(110, 3, 100)


def test_final_counts_that_add_up_take_nothing_from_earlier_ones(model, vendor):
    llm = model()
    first = chunk("a", usage=counts(prompt=10, candidates=4, total=14))
    vendor.play(Canned.events([first, answer("", usage=counts(prompt=10, thoughts=7, total=17))]))
    assert list(llm.stream("Hello"))[-1].usage == Usage(10, 7, None, 7)
