import contextlib
import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from pytest_advisors import (
    ChatClient,
    Document,
    FakeChatModel,
    FakeVectorStore,
    LoadError,
    ToolCall,
    WeakTestWarning,
    failure,
    reply,
    tool_call,
)
from pytest_advisors.fakes.files import _data_file
from tests.support import FIXTURES

FAQ = [
    Document("A refund takes 5 working days.", "refunds", {"topic": "money", "year": 2026}),
    Document("Delivery to Tromsø is free.", "shipping", {"topic": "delivery"}),
    Document("保修期为两年。", "warranty"),
]
AS_SAVED = {
    "clean": lambda text: text,
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "blank rows": lambda text: "\n" + text.replace("\n", " \n\n"),
    "no last newline": str.rstrip,
}


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")

    def file(content, name="script.yaml"):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return folder / name

    return file


def script_in(path):
    return FakeChatModel().load(path)._script


@pytest.mark.parametrize("saved", AS_SAVED.values(), ids=AS_SAVED)
def test_the_script_format_of_version_1(file, saved):
    script = script_in(file(saved((FIXTURES / "scripts/every_key.yaml").read_text("utf-8"))))
    weather = ToolCall("first", "weather", {"city": "Oslo", "days": 2})
    assert script.steps == [
        reply("Plain text, such as 你好 or café."),
        reply({"score": 0.9, "passed": True}),
        reply(chunks=["Hel", "lo"], usage=(10, 2), delay=1.5),
        reply(tool_calls=[weather, tool_call("clock")]),
        failure(429, "Slow down."),
        reply("cut off in the middle", fail_after=2),
        reply("Too lo", finish_reason="length", usage=None),
    ]
    words, pattern = script.rules
    assert (words.condition, words.steps) == ("refund", (reply("Five days."),))
    assert (pattern.condition.pattern, len(pattern.steps)) == (r"order \d+", 2)
    assert (script.default, script.context_window) == (reply("I do not know."), 8000)


def test_a_bare_list_is_a_script_and_values_stay_as_typed(file):
    typed = ["no", "42", "1.10", "2026-01-01", "null", "010", "12:30"]
    assert script_in(file("".join(f"- {each}\n" for each in typed))).steps == list(
        map(reply, typed)
    )
    assert script_in(file("[1.10, true]", "a.json")).steps == [reply("1.10"), reply("true")]
    cut = script_in(file("- {text: a, finish_reason: Length.}")).steps
    assert cut == [reply("a", finish_reason="length")]
    assert len(script_in(FIXTURES / "scripts/greeting.json").steps) == 3


def test_arguments_are_json_and_anchors_work(file):
    text = """
    - &call {tool_call: {name: f, arguments: {a: NO, b: "1", c: 1.5, d: 007, e: [true, null]}}}
    - {<<: *call, delay: 2}
    """
    call = tool_call("f", a="NO", b="1", c=1.5, d="007", e=[True, None])
    assert script_in(file(text)).steps == [reply(tool_calls=call), reply(tool_calls=call, delay=2)]


def test_an_anchors_name_may_be_used_again(file):
    assert script_in(file("[&a x, *a, &a y, *a]")).steps == list(map(reply, "xxyy"))


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("replies:\n- a\n- txet: b", r"script.yaml, line 3: at replies\[1\]: .*mean 'text'"),
        ("replys: []", "line 1: .*Did you mean 'replies'"),
        ("- Note: see this", "If this is text, put it in quotes"),
        ("version: 2", "reads version 1, not 2"),
        ("- a\n-\n", "line 2: .*this is blank"),
        ("- [a, b]", "cannot be a list"),
        ("- {text: a, json: 1}", "not both"),
        ("- {text: a, finish_reason: lenght}", "Did you mean 'length'"),
        ("- {delay: 1}", "a reply needs"),
        ("- {failure: 429, chunks: [a]}", "a failure takes only"),
        ("- {failure: 200}", "from 400 to 599"),
        ("rules: [{reply: a}]", "either when"),
        ("rules: [{when: a}]", "either reply or replies"),
        ("rules: [{matches: '(', reply: a}]", "not a valid regular expression"),
        ("default: a\ndefault: b", "line 2: the key 'default' is given twice"),
        ("replies:\n\t- a", "line 2: not valid YAML.*Indent with spaces"),
        ("```yaml\n- a\n```", "Take out the ``` lines"),
        ("version:\xa01\ndefault: a", "no-break spaces"),
        ("default: Note: this", "quote text that holds ': '"),
        ("- \x00", "not valid YAML"),
        ("- a\n---\n- b", "several YAML documents"),
        ("# nothing", "it is empty"),
        ("Hello", "expected keys such as"),
        ("- *bold", "refers to nothing"),
        ("- !!python/object:os.system a", "tags are not supported"),
        ("- {{name}}", "a key must be text"),
        ("- café".encode("cp1252"), "not UTF-8"),
        ("- a".encode("utf-16"), "not UTF-8"),
        (BOMB, "over the limit .* aliases expanded"),
        ("[" * 150, "nested more than 100 deep"),
        ("[" * 5000, "nest"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_mistake_in_a_script_is_placed_and_explained(file, content, message):
    with pytest.raises(LoadError, match=message):
        script_in(file(content))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('["a",\n]', "not valid JSON.*Take out the comma"),
        ('// Replies\n["a"]', "JSON has no comments"),
        (" ", "it is empty"),
        ("[" * 200 + "]" * 200, "nested more than"),
        ("[" + "1," * 1_000_001, "over the limit of 1,000,000 values"),
        ("[" * 100_000, "nested more than"),
    ],
    ids=len,
)
def test_a_mistake_in_json(file, content, message):
    with pytest.raises(LoadError, match=message):
        script_in(file(content, "script.json"))


def test_the_keys_of_an_alias_count_towards_the_limit(file):
    text = f"- json: [&a {{{'k' * 1000}: 1}}, &b [{'*a, ' * 300}], [{'*b, ' * 300}]]"
    with pytest.raises(LoadError, match="over the limit .* aliases expanded"):
        script_in(file(text))


def test_a_file_that_is_missing_a_folder_or_too_large(file, monkeypatch):
    path = file("- Hello")
    with pytest.raises(LoadError, match="no such file; did you mean script.yaml"):
        script_in(path.with_suffix(".yml"))
    with pytest.raises(LoadError, match="directory"):
        script_in(path.parent)
    monkeypatch.setattr(_data_file, "MAX_BYTES", 3)
    with pytest.raises(LoadError, match="it is over the limit"):
        script_in(path)


KEYS = st.sampled_from(
    [
        "version",
        "replies",
        "rules",
        "default",
        "when",
        "matches",
        "reply",
        "text",
        "json",
        "tool_call",
        "tool_calls",
        "name",
        "arguments",
        "failure",
        "chunks",
        "usage",
        "delay",
        "fail_after",
        "context_window",
        "documents",
        "id",
        "metadata",
        "<<",
    ]
)
TREES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
)
SOUP = st.lists(KEYS | st.sampled_from([*"[]{}:,-&*!|>'\"#?\n\t a1", "\n  ", ": ", "- "])).map(
    "".join
)


@given(
    TREES.map(json.dumps) | TREES.map(yaml.safe_dump) | SOUP | st.binary(),
    st.sampled_from(["any.yaml", "any.json", "any.jsonl"]),
)
def test_any_file_loads_or_raises_a_load_error(file, content, name):
    for fake in (FakeChatModel(), FakeVectorStore()):
        with contextlib.suppress(LoadError):
            assert fake.load(file(content, name)) is fake


@pytest.mark.parametrize("name", ["faq.json", "faq.jsonl", "faq.yaml"])
@pytest.mark.parametrize("saved", AS_SAVED.values(), ids=AS_SAVED)
def test_document_sets(file, name, saved):
    path = file(saved((FIXTURES / "documents" / name).read_text("utf-8")), name)
    assert FakeVectorStore().load(path).documents == FAQ


def test_a_folder_of_documents(tmp_path):
    (tmp_path / "sub").mkdir()
    files = {
        "sub/é.MD": "\ufeffa\r\nb\r\n",
        "b.txt": "b",
        "._b.txt": "x",
        "c.png": "x",
        "d.md": " ",
    }
    for name, text in files.items():
        (tmp_path / name).write_bytes(text.encode())
    assert FakeVectorStore().load(tmp_path).documents == [
        Document("b", "b.txt", {"source": "b.txt"}),
        Document("a\nb", "sub/é.MD", {"source": "sub/é.MD"}),
    ]
    assert len(FakeVectorStore().load(tmp_path / "b.txt").documents) == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('"a"\n\n{"txt": "b"}', "line 3: .*Did you mean 'text'"),
        ('[\n"a"\n]', "a list goes in a .json file"),
        ("\n", "it is empty"),
        ('"a"\n{oops', "line 2: not valid JSON"),
        ('{"id": 1, "text": "a"}\n{"id": 1, "text": "b"}', "both have the id '1'"),
    ],
)
def test_a_mistake_in_a_document_set(file, content, message):
    with pytest.raises(LoadError, match=message):
        FakeVectorStore().load(file(content, "set.jsonl"))


def test_an_empty_folder_is_a_mistake(tmp_path):
    with pytest.raises(LoadError, match="no .md or .txt file"):
        FakeVectorStore().load(tmp_path)


@pytest.mark.parametrize(
    ("line", "fix"),
    [
        ("- Your order #123 has shipped", '"Your order #123 has shipped"'),
        ("- text: 订单 😀 #1", '"订单 😀 #1"'),
        ("- json: {city: Oslo, Norway}", '"Oslo, Norway"'),
        ("- failure:429", '"failure:429"'),
        ("- json:\n    colour: #fff", '"#fff"'),
    ],
)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_yaml_that_cuts_typed_text_warns(tmp_path, line, fix, ending):
    text = f"- ok\n{line}\n"
    (path := tmp_path / "script.yaml").write_bytes(text.replace("\n", ending).encode("utf-8-sig"))
    last_line = text.count("\n")
    with pytest.warns(UserWarning, match=f"script.yaml, line {last_line}: .*in quotes: {fix}"):
        FakeChatModel().load(path)


def test_comments_and_quoted_text_are_not_warned_of(tmp_path):
    lines = ["#top", "- a  # why", "- 'b #1' #why", "- c#1", "- json: {d: 1, e: , f: 'g, h'}"]
    (path := tmp_path / "script.yaml").write_text("\n".join(lines))
    client = ChatClient(FakeChatModel().load(path))
    assert [client.call("Hi").text for _ in range(3)] == ["a", "b #1", "c#1"]


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
def test_a_load_that_replaces_a_document_is_warned_of(tmp_path):
    for tenant in ("acme", "globex"):
        (tmp_path / tenant).mkdir()
        (tmp_path / tenant / "prices.md").write_text(f"Prices of {tenant}")
    store = FakeVectorStore().load(tmp_path / "acme").load(tmp_path / "acme")
    with pytest.warns(WeakTestWarning, match="globex replaced the document 'prices.md'"):
        store.load(tmp_path / "globex")
    assert len(FakeVectorStore().load(tmp_path).documents) == 2


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
def test_a_load_that_loses_nothing_or_reads_an_edit_is_not_warned_of(tmp_path):
    (prices := tmp_path / "prices.md").write_text("Old prices")
    store = FakeVectorStore([Document("Old prices", id="prices.md")]).load(tmp_path)
    FakeVectorStore(store.search("prices")).load(tmp_path)
    prices.write_text("New prices")
    assert [each.text for each in store.load(tmp_path).documents] == ["New prices"]
