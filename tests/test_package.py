"""What users may rely on in every later release, and what importing costs them."""

import ast
import inspect
import pkgutil
import shutil
from importlib import import_module

import pytest
from pydantic import BaseModel

import pytest_advisors
from pytest_advisors import (
    ChatClient,
    CompressionQueryTransformer,
    FakeVectorStore,
    LlmJudgeAdvisor,
    MessageChatMemoryAdvisor,
    MessageWindowChatMemory,
    MultiQueryExpander,
    PromptChatMemoryAdvisor,
    QuestionAnswerAdvisor,
    RetrievalAugmentationAdvisor,
    RewriteQueryTransformer,
    StructuredOutputValidationAdvisor,
    SummarizingChatMemory,
    TranslationQueryTransformer,
    VectorStoreChatMemoryAdvisor,
)
from tests.support import ROOT, python

FOREIGN = (BaseModel, Exception, dict)


def public_modules():
    found = pkgutil.walk_packages(pytest_advisors.__path__, "pytest_advisors.")
    modules = [each.name for each in found if "._" not in each.name]
    return map(import_module, ["pytest_advisors", *modules])


def public_names():
    for module in public_modules():
        for name in getattr(module, "__all__", ()):
            value = getattr(module, name)
            members = dir(value) if inspect.isclass(value) else ()
            inherited = set(
                dir(next((b for b in FOREIGN if members and issubclass(value, b)), object))
            )
            own = [each for each in members if each[0] != "_" and each not in inherited]
            yield " ".join([f"{module.__name__}.{name}", *own])


def test_the_public_names(snapshot):
    assert "\n".join(public_names()) == snapshot


def test_the_default_prompts(fake_model, prompt_snapshot):
    """They end up in users' snapshots, so a change of wording breaks users' tests."""

    class City(BaseModel):
        name: str

    fake_model.when("Score the answer").reply({"score": 0, "feedback": "Feedback."})
    fake_model.when("not valid").reply({"name": "Oslo"}).default = "Answer."
    store = FakeVectorStore(["Document."])
    stages = [
        CompressionQueryTransformer(fake_model),
        RewriteQueryTransformer(fake_model),
        TranslationQueryTransformer(fake_model, "English"),
    ]
    rag = RetrievalAugmentationAdvisor(
        lambda text: [], transformers=stages, expander=MultiQueryExpander(fake_model)
    )
    for turns, *advisors in [
        (1, QuestionAnswerAdvisor(store), QuestionAnswerAdvisor(store, into="system")),
        (1, LlmJudgeAdvisor(fake_model, max_refinements=1)),
        (1, StructuredOutputValidationAdvisor(City)),
        (2, PromptChatMemoryAdvisor(MessageWindowChatMemory())),
        (2, VectorStoreChatMemoryAdvisor(FakeVectorStore())),
        (3, MessageChatMemoryAdvisor(SummarizingChatMemory(fake_model, 2))),
        (2, MessageChatMemoryAdvisor(MessageWindowChatMemory()), rag),
    ]:
        for _ in range(turns):
            ChatClient(fake_model, advisors).call("Question?", conversation_id="c")
    assert fake_model.prompts == prompt_snapshot


def test_an_application_imports_no_test_library_and_no_framework():
    unwanted = "pytest hypothesis syrupy respx httpx yaml langchain_core pydantic_ai sqlalchemy"
    done = python(
        "import sys; from pytest_advisors import *\n"
        "ChatClient(FakeChatModel('ok'), reference_chain()).call('Hi'); lint_chain([])\n"
        f"print(set({unwanted.split()}) & set(sys.modules))"
    )
    assert done.stdout == "set()\n", done.stderr


def test_an_application_loads_no_fakes_and_no_checks():
    done = python(
        "import sys; from pytest_advisors import ChatClient, ChatModel, Message, Response\n"
        "from pytest_advisors import reference_chain\n"
        "class Model(ChatModel):\n"
        "    def call(self, prompt): return Response(message=Message.assistant('ok'))\n"
        "assert ChatClient(Model(), reference_chain()).call('Hi').text == 'ok'\n"
        "print(*(name.split('.')[1] for name in sys.modules if 'pytest_advisors.' in name))"
    )
    parts = set(done.stdout.split())
    assert "engine" in parts, done.stderr
    assert not parts & {"fakes", "checks", "wire", "providers", "reports", "plugin"}


def test_type_checkers_see_the_names_that_load_on_first_use():
    api = import_module("pytest_advisors._api")
    imports = ast.walk(ast.parse(inspect.getsource(api)))
    exported = {each.name: each.asname for each in imports if isinstance(each, ast.alias)}
    assert exported == {name: name for name in dir(pytest_advisors)}, "Write `Name as Name`."
    assert all(getattr(pytest_advisors, name) is getattr(api, name) for name in exported)


def test_a_suite_that_does_not_use_the_plugin_loads_little_of_it(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.makepyfile(
        "import sys\ndef test_it():\n"
        "    assert 'pytest_advisors.plugin' in sys.modules\n"
        "    assert not {'pydantic', 'hypothesis', 'asyncio'} & set(sys.modules)"
    )
    pytester.runpytest_subprocess("-p", "advisors").assert_outcomes(passed=1)


def test_importing_the_package_before_pytest_starts_does_not_warn(pytester):
    pytester.makepyfile("def test_it(fake_model): ...")
    done = python(
        "from pytest_advisors import ChatClient; import pytest\n"
        "pytest.main(['-W', 'error::pytest.PytestAssertRewriteWarning'])"
    )
    assert "1 passed" in done.stdout, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("module", "driver", "extra"),
    [
        ("sql", "sqlalchemy", "sql"),
        ("pgvector", "pgvector", "postgres"),
        ("redis", "redis", "redis"),
        ("openai", "openai", "openai"),
        ("anthropic", "anthropic", "anthropic"),
        ("langchain", "langchain", "langchain"),
        ("pydantic_ai", "pydantic_ai", "pydantic-ai"),
    ],
)
def test_a_missing_extra_gives_the_install_command(module, driver, extra):
    done = python(
        f"import sys; sys.modules[{driver!r}] = None; import pytest_advisors.integrations.{module}"
    )
    assert f'pip install "pytest-advisors[{extra}]"' in done.stderr


@pytest.mark.parametrize("adapter", ["openai.OpenAIChatModel", "anthropic.AnthropicChatModel"])
def test_the_example_bots_tests_pass_through_each_adapter(pytester, idle_url, adapter):
    for folder in ("examples", "fixtures"):
        shutil.copytree(ROOT / folder, pytester.path / folder)
    module, name = adapter.split(".")
    (pytester.path / "examples/conftest.py").write_text(
        f"import pytest\nfrom pytest_advisors.integrations.{module} import {name}\n"
        "@pytest.fixture\ndef model(fake_llm_api):\n"
        f"    yield {name}('m', base_url={idle_url!r})\n"
        "    assert fake_llm_api.requests\n"
    )
    # Trying every order would send thousands of requests, and show nothing more of an adapter.
    result = pytester.runpytest_subprocess("examples/test_support_bot.py", "-k", "not which_order")
    result.assert_outcomes(passed=12)
