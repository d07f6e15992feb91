from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from pytest_advisors import Media, Message, Prompt, Tool, ToolCall
from pytest_advisors.strategies import awkward_text
from pytest_advisors.values._transcript import transcript


def test_the_stored_format():
    """Users' snapshots hold this format. A change here breaks their suites."""
    prompt = Prompt(
        messages=[
            Message.system("Be brief.\n\n[user]\n"),
            Message.user(
                "退款？ \r\n\tb\u200b⟦ ",
                media=[Media(mime_type="image/png", data=b"x"), Media(url="https://a.example/b")],
                metadata={"unseen": 1},
            ),
            Message.assistant("", [ToolCall("call_1", "find", {"城市": "Oslo"})]),
            Message.tool("call_1", "ok"),
        ],
        tools=[Tool(name="find", description="Finds.", parameters={"type": "object"})],
        options={"temperature": 0, "stop": {"b", "a"}},
    )
    assert transcript([prompt]).split("\n") == [
        "=== prompt 1 ===",
        "[system]",
        "  Be brief.",
        "",
        "  [user]",
        "  ⟦END⟧",
        "[user]",
        "  退款？⟦SP⟧⟦CR⟧",
        "  \tb⟦U+200B⟧⟦U+27E6⟧⟦SP⟧",
        "[media image/png] 1 bytes, sha256 2d711642b726b044",
        "[media ] https://a.example/b",
        "[assistant]",
        '[tool call call_1] find {"城市": "Oslo"}',
        "[tool result call_1]",
        "  ok",
        "[tool definition find]",
        "  Finds.",
        "[parameters]",
        "  {",
        '    "type": "object"',
        "  }",
        "[option stop]",
        "  [",
        '    "a",',
        '    "b"',
        "  ]",
        "[option temperature]",
        "  0",
        "",
    ]


def test_options_that_json_lacks_are_the_same_in_every_process():
    class Shape(BaseModel):
        size: int = 1

    text = transcript(Prompt(options={"a": object(), "b": Shape, "c": Shape()}))
    assert "0x" not in text
    assert '"title": "Shape"' in text
    assert '"size": 1' in text


texts = st.lists(st.sampled_from(["a", " ", "\n", "\r", "[user]", "⟦SP⟧", "⟦END⟧"]), max_size=3)
prompts = st.lists(texts.map("".join).map(Message.user), max_size=2).map(
    lambda messages: Prompt(messages=messages)
)


@given(st.lists(prompts, min_size=10, unique=True))
def test_different_prompts_never_share_a_transcript(different):
    assert len(set(map(transcript, different))) == len(different)


@given(awkward_text())
def test_nothing_is_left_for_an_editor_or_git_to_change(text):
    written = transcript(Prompt(messages=[Message.user(text + "\ud800")]))
    assert written.encode().decode().splitlines() == [
        line.rstrip() for line in written.split("\n")[:-1]
    ]
