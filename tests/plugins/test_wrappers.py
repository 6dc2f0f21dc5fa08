"""Wrappers, routes and hooks that plugins add."""

import pytest

import modelbay
from modelbay import CatalogError, Options, RouteFactory, Wrapper, WrapperFactory, hookimpl
from modelbay.testing import FakeLlm, isolated_registry
from modelbay.wire import ResponseShape
from support import acme


class Mark(Options):
    text: str = "!"


class Marked(Wrapper):
    def __init__(self, llm, text):
        super().__init__(llm)
        self.text = text

    async def run(self, request, call):
        response = await self.inner.run(request, call.held_back())
        return response.replace(message=modelbay.Message.assistant(response.text + self.text))


class Marks:
    closed = 0

    @hookimpl
    def modelbay_wrapper(self):
        return [
            WrapperFactory("mark", Mark, lambda llm, options: Marked(llm, options.text), close=self.close),
            WrapperFactory("nothing", Options, lambda llm, options: None),
        ]

    @hookimpl
    def modelbay_route(self):
        return RouteFactory("last", Options, lambda members, options: members[-1])

    def close(self):
        self.closed += 1


def every_call(text, refuses=None, **marks):
    def build(llm):
        if refuses in [endpoint.name for endpoint in llm.endpoints]:
            raise ValueError("it has no price")
        return Marked(llm, text)

    class Plugin:
        @hookimpl(**marks)
        def modelbay_wrapper(self):
            return WrapperFactory.for_every_call(text, build)

    return Plugin()


def registry_with(entries, **plugins):
    catalog = f"providers: [fake]\nplugins: {list(plugins)}\nmodels:\n- {{name: m, provider: fake, target: m}}\n"
    return isolated_registry(catalog + entries, fakes={"m": FakeLlm("Hi")}, plugins=plugins)


def test_wrap_applies_in_order_also_to_members_and_prefixes(ask):
    entries = """\
- {name: a, alias: m, wrap: [mark, {mark: {text: 1}}]}
- {name: top, route: last, members: [m, a]}
- {name: "p/*", provider: fake, wrap: [{mark: }]}
- {name: spelt, route: balance, members: [m, a], opts: {weights: {a: 0}}}
"""
    with registry_with(entries, marks=(marks := Marks())) as registry:
        responses = [ask(registry.get(name)) for name in ("a", "top", "p/m", "spelt")]
        assert [(r.name, r.text) for r in responses] == [
            ("a", "Hi1!"),
            ("top", "Hi1!"),
            ("p/m", "Hi!"),
            ("spelt", "Hi"),
        ]
    assert marks.closed == 1


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("alias: m, wrap: [mrak]", "Did you mean 'mark'"),
        ("alias: m, wrap: [{mark: {txet: a}}]", "Did you mean 'text'"),
        ("alias: m, wrap: [{mark: {}, text: a}]", "one name"),
        ("alias: m, wrap: [{mark: 3}]", "one name"),
        ("alias: m, wrap: mark", "a list"),
        ("alias: m, wrap: [nothing]", "returned NoneType"),
        ("alias: m, wrap: [all]", "every call already"),
        ("route: lsat, members: [m]", "Did you mean 'last'"),
        ("route: last", "no `members`"),
        ("route: last, members: [x]", "not in the catalog"),
        ("route: hedge, members: [m]", "`after` is missing"),
        ("route: balance, members: [m], opts: {weights: {x: 1}}", "not among"),
        ("fallback: [m], members: [m]", "no effect"),
    ],
)
def test_a_mistake_is_one_problem_at_its_entry(entry, words):
    with pytest.raises(CatalogError) as caught:
        registry_with(f"- {{name: a, {entry}}}", marks=Marks(), everything=every_call("all"))
    (problem,) = caught.value.problems
    assert words in str(problem) and problem.line == 5


def test_a_wrapper_of_every_call_runs_once_whatever_is_asked_for(boot_acme, vendor):
    vendor.play(acme.answer("Hi"))
    models = [acme.entry(vendor), acme.entry(vendor, name="p/*", target=None), {"name": "top", "fallback": ["p/x"]}]

    def register(registry):
        registry.register("own", lambda name: FakeLlm("Hi"))
        registry.register("mixed", lambda name: route)
        route = modelbay.FallbackLlm([registry.get("fast")])

    catalog = {"providers": ["acme"], "plugins": ["all"], "models": models}
    registry = boot_acme(catalog, plugins={"all": every_call("!")}, register=register)
    for _ in range(2):
        assert {registry.get(name).generate("Hi").text for name in ("fast", "p/x", "top", "own", "mixed")} == {"Hi!"}
        registry.reload()


def test_a_wrapper_of_every_call_can_refuse_an_entry():
    with pytest.raises(CatalogError, match=r"yaml:4: the wrapper '!' cannot serve 'm': it has no price"):
        registry_with("", all=every_call("!", refuses="m"))


def test_tryfirst_and_trylast_order_plugins():
    plugins = {"a": every_call("a", trylast=True), "b": every_call("b"), "c": every_call("c", tryfirst=True)}
    with registry_with("", **plugins, d=every_call("d")) as registry:
        assert registry.get("m").generate("Hi").text == "Hiadbc"


def test_a_hook_wrapper_runs_round_other_plugins_and_a_failure_names_its_cause():
    class Spy:
        fails = False

        @hookimpl(wrapper=True)
        def modelbay_provider_factory(self, provider):
            results = yield
            self.saw = provider, [type(result).__name__ for result in results]
            return 1 / 0 if self.fails else results

    class Broken:
        @hookimpl
        def modelbay_provider_factory(self):
            raise OSError

    spy = Spy()
    registry_with("", spy=spy).close()
    assert spy.saw == ("fake", ["ProviderFactory"])
    spy.fails = True
    with pytest.raises(CatalogError, match="'spy' from this program failed"):
        registry_with("", spy=spy)
    with pytest.raises(CatalogError, match="'p' from this program failed"):
        isolated_registry(
            "{providers: [p], plugins: [spy], models: [{name: a, provider: p, target: a}]}",
            plugins={"p": Broken(), "spy": spy},
        )


def test_a_plugins_own_hook_gives_each_plugin_its_own_options():
    def modelbay_text(options, prefix): ...

    class Asks:
        @hookimpl
        def modelbay_hookspecs(self):
            return [modelbay_text]

        @hookimpl
        def modelbay_wrapper(self, call_hook):
            self.got = call_hook("modelbay_text", prefix=">")

    class Answers:
        @hookimpl
        def modelbay_plugin_options(self):
            return Mark

        @hookimpl(optionalhook=True)
        def modelbay_text(self, options, prefix):
            return prefix + options.text

    plugins = {"a": Answers(), "asks": Asks(), "b": Answers()}
    for permitted in ({"a": {}}, {"a": {}, "asks": {}, "b": {"opts": {"text": "?"}}}):
        modelbay.load({"plugins": permitted, "models": []}, plugins=plugins).close()
    assert plugins["asks"].got == [">!", ">?"]


class Misnamed(acme.AcmeV1):
    name, version = "acmee", "v2"


class NoShape:
    name, version = "acme", "v2"


class Unreadable(ResponseShape):
    name, version = "acme", "v2"


@pytest.mark.parametrize(
    ("shape", "words"), [(Misnamed, "did you mean 'acme'"), (NoShape, "ResponseShape"), (Unreadable, "`read`")]
)
def test_a_shape_that_could_never_be_used_fails_the_boot(problems, vendor, shape, words):
    class Adds:
        @hookimpl
        def modelbay_response_shapes(self):
            return [shape]

    catalog = {"providers": ["acme"], "plugins": ["adds"], "models": [acme.entry(vendor)]}
    (problem,) = problems(catalog, plugins={"adds": Adds()})
    assert "'adds'" in problem.cause and words in problem.cause
