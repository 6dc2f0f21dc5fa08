import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from modelbay import LlmAgent, LlmRegistry, LlmRequest, Message, Meter, Settings, UnknownModelError, UsageError
from modelbay.testing import FakeLlm, isolated_registry


@pytest.fixture
def registry():
    with LlmRegistry() as registry:
        for name in ("fast", "smart"):
            registry.register(name, lambda name: FakeLlm("Paris", model=name))
        yield registry


def test_an_instance_then_a_name_then_the_nearest_ancestor(registry):
    own = FakeLlm()
    root = LlmAgent(
        "root",
        model="fast",
        registry=registry,
        sub_agents=[
            LlmAgent("heir", sub_agents=[LlmAgent("heirs_heir")]),
            LlmAgent("named", model="smart", sub_agents=[LlmAgent("near")]),
            LlmAgent("given", model=own, sub_agents=[LlmAgent("below_given")]),
        ],
    )
    assert [agent.llm.model for agent in root.walk()] == ["fast"] * 3 + ["smart"] * 2 + ["fake"] * 2
    assert root.find("near").llm is registry.get("smart") and root.find("below_given").llm is own


def test_an_instance_does_not_ask_the_registry(registry):
    LlmAgent("a", model=FakeLlm(), registry=registry).resolve()
    registry.register("late", FakeLlm)  # refused once any name has been resolved
    assert "late" in registry


def test_without_a_model_or_a_registry_there_is_no_default(registry):
    with pytest.raises(UsageError, match="'a' has no model"):
        LlmAgent("a", registry=registry).generate("Hi")
    with pytest.raises(UsageError, match="no `registry`"):
        LlmAgent("a", model="fast").resolve()
    with pytest.raises(UnknownModelError, match="Did you mean 'smart'"):
        LlmAgent("a", model="fast", registry=registry, sub_agents=[LlmAgent("b", model="smrat")]).resolve()


def test_a_failure_is_not_remembered(registry):
    child = LlmAgent("child")
    with pytest.raises(UsageError):
        child.resolve()
    LlmAgent("parent", model="fast", registry=registry, sub_agents=[child])
    assert child.llm.model == "fast"


def test_threads_resolve_once():
    made, together = [], threading.Barrier(8)

    def make():
        made.append(FakeLlm())
        threading.Event().wait(0.02)
        return made[-1]

    def resolve(agent):
        together.wait()
        return agent.llm

    root = LlmAgent("root", model=make, sub_agents=[LlmAgent("child")])
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(resolve, [*root.walk()] * 4)) == set(made)
    assert len(made) == 1


async def test_every_way_to_ask_puts_the_instruction_first():
    llm = FakeLlm("Paris")
    agent = LlmAgent("a", "Be brief.", model=llm, settings=Settings(seed=1, max_tokens=5))
    responses = [
        agent.generate("Hi", system="More", max_tokens=9),
        await agent.agenerate(LlmRequest([Message.user("Hi")])),
        list(agent.stream([Message.user("Hi")]))[-1],
        [event async for event in agent.astream("Hi")][-1],
    ]
    assert [response.text for response in responses] == ["Paris"] * 4
    assert [[message.text for message in request.messages] for request in llm.requests] == [
        ["Be brief.", "More", "Hi"],
        *[["Be brief.", "Hi"]] * 3,
    ]
    assert [(request.seed, request.max_tokens) for request in llm.requests[:2]] == [(1, 9), (1, 5)]


def test_mistakes_in_a_tree():
    root = LlmAgent("root", sub_agents=[child := LlmAgent("child"), LlmAgent("twin"), LlmAgent("twin")])
    for mistake, message in [
        (lambda: LlmAgent("other", sub_agents=[child]), "already a sub-agent of 'root'"),
        (lambda: LlmAgent("other", sub_agents=["child"]), "not str"),
        (lambda: LlmAgent("other", model=3), "not int"),
        (lambda: root.find("chlid"), "Did you mean 'child'"),
        (lambda: root.find("twin"), "2 agents are called"),
    ]:
        with pytest.raises(UsageError, match=message):
            mistake()


async def test_tags_reach_the_observers_through_each_method():
    meter, tags = Meter(), {"customer": "c-17"}
    with isolated_registry(fakes={"fast": FakeLlm("Paris")}, observers=[meter]) as registry:
        agent = LlmAgent("guide", model="fast", registry=registry)
        agent.generate("Hi", tags=tags)
        list(agent.stream("Hi", tags=tags))
        await agent.agenerate("Hi", tags=tags)
        [event async for event in agent.astream("Hi", tags=tags)]
    assert meter.by("tag:customer")["c-17"].calls == 4
