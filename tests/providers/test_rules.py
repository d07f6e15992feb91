"""The fake is strict where providers are, and only there."""

from base64 import b64encode

import pytest

from pytest_advisors import InvalidPrompt, Message, ModelError, Opaque, ToolCall, reply
from pytest_advisors.providers.anthropic._blocks import write_turns
from tests.providers.support import HI, Caller

THINKING = {"thinking": {"type": "enabled", "budget_tokens": 1024}}
CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
DOTTED = {
    "role": "assistant",
    "tool_calls": [CALL | {"function": {"name": "a.b", "arguments": "{}"}}],
}
RESULT = {"role": "tool", "tool_call_id": "c", "content": ""}
IMAGE = {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}
MARKED = {"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}}


def turn(role, *content):
    return {"role": role, "content": list(content)}


def says(*content):
    return {"messages": [turn("user", *content)]}


def text(words):
    return {"type": "text", "text": words}


def function(name="f"):
    return {"type": "function", "function": {"name": name}}


def call_of_type(kind):
    return {"messages": [HI, {"role": "assistant", "tool_calls": [CALL | {"type": kind}]}, RESULT]}


def claude_tool(name="f"):
    return {"name": name, "input_schema": {}}


def claude_round(call_id="c", name="f", before=()):
    use = {"type": "tool_use", "id": call_id, "name": name, "input": {}}
    result = {"type": "tool_result", "tool_use_id": call_id}
    return [turn("assistant", *before, use), turn("user", result)]


def gemini_tools(*names):
    return {"tools": [{"functionDeclarations": [{"name": name} for name in names]}]}


def bedrock_tools(*names):
    specs = [{"toolSpec": {"name": name, "inputSchema": {"json": {}}}} for name in names]
    return {"toolConfig": {"tools": specs}}


BEDROCK_HI = turn("user", {"text": "Hi"})
BEDROCK_ROUND = [
    turn("assistant", {"toolUse": {"toolUseId": "c", "name": "f", "input": {}}}),
    turn("user", {"toolResult": {"toolUseId": "c", "content": []}}),
]
DOTTED_FILE = {"document": {"name": "a.txt", "source": {"text": "a"}}}
GIVES_THE_FILE = turn("user", {"toolResult": {"toolUseId": "c", "content": [DOTTED_FILE]}})
GEMINI_CALLS = {"role": "model", "parts": [{"functionCall": {"name": "f"}}] * 2}
GEMINI_RESULT = {"parts": [{"functionResponse": {"name": "f"}}]}
SOUND_FILE = {"type": "input_file", "filename": "a.mp3", "file_data": "data:audio/mpeg;base64,"}
CSV = {"type": "text", "media_type": "text/csv", "data": "a,b"}
BEDROCK_DOTTED = turn("assistant", {"toolUse": {"toolUseId": "c", "name": "a.b", "input": {}}})
WAV = {"type": "base64", "media_type": "audio/wav", "data": ""}
FORCES_G = {
    "tools": [{"type": "function", "name": "f"}],
    "tool_choice": {"type": "function", "name": "g"},
}
CLAUDE_FORCES_G = {"tools": [claude_tool()], "tool_choice": {"type": "tool", "name": "g"}}
ASKS_FOR_F = {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"}
F_GAVE = {"type": "function_call_output", "call_id": "c"}
SHELL = {"type": "shell_call", "call_id": "c", "action": {"commands": ["ls"]}}
SHELL_GAVE = {"type": "shell_call_output", "call_id": "c", "output": []}
LOCAL_SHELL_GAVE = {"type": "local_shell_call_output", "id": "c", "output": "a.py"}
SEARCHES = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "s", "content": []}
CLAUDE_THOUGHT = turn("assistant", {"type": "thinking", "thinking": "Hm", "signature": "s"})
ADDS_G = {"type": "tool_addition", "tool": {"definition": claude_tool("g")}}

# What the request changes, and how the error starts or what it then explains.
REJECTED = {
    "chat": [
        (call_of_type(None), "no type"),
        (call_of_type("functionfunction"), "of type 'functionfunction'"),
        ({"messages": [{"role": "user", "content": None}]}, "got null.* has no content"),
        ({"messages": [HI, DOTTED, RESULT]}, "'a.b'"),
        ({"messages": [HI, {"role": "assistant", "tool_calls": [CALL]}]}, "^An assistant .*: c"),
        ({"messages": [{"role": "tool", "tool_call_id": "c", "content": ""}]}, "^Invalid param"),
        (says({"type": "text", "content": "Hi"}), r"messages.0: 'text' is required"),
        (says({"type": "input_text", "text": "Hi"}), "which is Responses'"),
        ({"messages": [HI, CLAUDE_THOUGHT, HI]}, "'thinking', which is Anthropic's"),
        (says({"type": "image_url", "image_url": "u"}), "must be an object"),
        ({"messages": [turn("system", IMAGE)]}, "only a user's message"),
        ({"tools": [{"type": "function", "name": "f"}]}, r"'tools\[0\].function'"),
        ({"tools": [claude_tool()]}, r"'tools\[0\].function'"),
        ({"tools": [function()] * 129}, "the most is 128"),
        ({"tool_choice": "auto"}, "only allowed when 'tools'"),
        ({"tools": [function()], "tool_choice": function("g")}, "names 'g'"),
        ({"temperature": -1}, "must be from 0 to 2"),
        ({"max_tokens": 0}, "must be 1 or more"),
        ({"stream_options": {"include_usage": True}}, "is not streamed"),
        ({"system": "Be brief."}, "^Unknown parameter: 'system'"),
    ],
    "responses": [
        ({"input": [turn("user", text("Hi"))]}, "must be input_text"),
        ({"input": [turn("assistant", {"type": "input_text", "text": "a"})]}, "be output_text"),
        ({"input": [HI | {"tool_calls": [CALL]}]}, "type function_call"),
        ({"input": [{"role": "user"}]}, "has no content"),
        ({"input": [], "instructions": "Greet them."}, '^One of "input" or .* no input'),
        ({"input": None, "instructions": "Greet them."}, "no input"),
        ({"input": [HI, CLAUDE_THOUGHT, HI]}, "a part of type 'thinking'"),
        ({"input": [HI, ASKS_FOR_F, F_GAVE | {"output": None}]}, r"'input\[2\].output'"),
        (
            {"input": [HI, ASKS_FOR_F, F_GAVE | {"output": [{"type": "text", "text": "2"}]}]},
            "result, has a part of type 'text'",
        ),
        ({"input": [HI, ASKS_FOR_F, F_GAVE | {"content": "2"}]}, "result, has no output"),
        ({"input": [HI, SHELL, HI]}, "^No tool output found for shell call c"),
        ({"input": [HI, SHELL | {"type": "apply_patch_call"}]}, "found for apply patch call c"),
        ({"input": [SHELL_GAVE, HI]}, "has no shell_call before it"),
        ({"input": [{"role": "tool", "content": "2"}]}, "'role' must be one of"),
        ({"tools": [function()]}, "Chat Completions' shape"),
        ({"max_tokens": 99}, "here it is max_output_tokens"),
        ({"input": [turn("user", SOUND_FILE)]}, "unsupported MIME type 'audio/mpeg'"),
        ({"max_output_tokens": 15}, "16 or more"),
        (FORCES_G, "^Tool choice 'g' not found"),
    ],
    "anthropic": [
        (says({"type": "document", "source": CSV}), "text document of type 'text/csv'"),
        ({"max_tokens": None}, "^max_tokens: Field required"),
        ({"system": "Be brief.", "messages": []}, "at least one message"),
        ({"system": [text("")]}, "^system: text content blocks must be non-empty"),
        (
            {"messages": [HI, claude_round()[0], claude_round()[1] | {"role": "assistant"}]},
            "can only be in `user` messages",
        ),
        ({"messages": [turn("system", text("Be brief.")), HI]}, "^messages.0: use the top-level"),
        (says(text(" \n")), "non-whitespace"),
        ({"messages": [HI, turn("assistant", text("So "))]}, "trailing whitespace"),
        ({"messages": [HI | {"tool_calls": [CALL]}]}, "OpenAI's tool_calls"),
        ({"messages": [HI | {"timestamp": 1}]}, "^messages.0.timestamp: Extra inputs"),
        (says(IMAGE), "which is OpenAI's"),
        (says(SOUND_FILE), "'input_file', which is OpenAI's"),
        (says({"type": "document", "source": WAV}), "should be application/pdf"),
        ({"messages": [HI, claude_round()[0], HI]}, "^`tool_use` ids were found without .*: c"),
        ({"messages": [HI, *claude_round("functions.f:0")]}, "tool_use.id"),
        (
            {"messages": [HI, turn("assistant", {"type": "thinking", "thinking": "Hm"}), HI]},
            "signat",
        ),
        ({"tools": [function()]}, "OpenAI's shape"),
        ({"tools": [{"name": "f"}]}, "no input_schema"),
        ({"tools": [claude_tool("a" * 129)]}, "1 to 128"),
        ({"tools": [claude_tool()] * 2}, "must be unique"),
        ({"tool_choice": "auto"}, "must be an object"),
        (CLAUDE_FORCES_G, "^Tool 'g' not found"),
        ({"temperature": 1.5}, "from 0 to 1"),
        ({"response_format": {}}, "Extra inputs"),
        (THINKING | {"max_tokens": 1024}, "must be greater than"),
        (THINKING | {"temperature": 0}, "only be set to 1"),
        ({"messages": [HI, turn("assistant", SEARCHES), HI]}, "hosted call 's' has no result"),
        ({"messages": [HI, turn("assistant", FOUND), HI]}, "has no call before it"),
        (THINKING | {"tool_choice": {"type": "any"}}, "forces tool use"),
        ({"thinking": {"type": "enabled", "budget_tokens": 9}}, "1024 or more"),
        ({"system": [MARKED], **says(*[MARKED] * 4)}, "Found 5"),
        ({"cache_control": {"type": "ephemeral"}, **says(*[MARKED] * 4, text("Hi"))}, "Found 5"),
    ],
    "claude on vertex": [({"anthropic_version": None}, "anthropic_version")],
    "gemini": [
        ({"contents": []}, "^contents is not specified"),
        ({"contents": [{"parts": []}]}, "must not be empty"),
        ({"contents": [{"role": "assistant", "parts": []}]}, "'role' must be one of user, model"),
        ({"contents": [{"parts": [text("Hi")]}]}, "has no 'type'"),
        ({"contents": [GEMINI_CALLS, GEMINI_RESULT]}, "^Please ensure that the number"),
        ({"contents": [GEMINI_RESULT]}, "^Please ensure that function response turn"),
        ({"messages": [HI]}, 'Unknown name "messages"'),
        ({"contents": [], "systemInstruction": {"parts": [{"text": "Greet them."}]}}, "contents"),
        ({"generation_config": {"temperature": 1000}}, "from 0 to 2"),
        (gemini_tools("1f"), "^Invalid function name"),
        (gemini_tools("f", "f"), "^Duplicate function"),
    ],
    "bedrock": [
        ({"messages": []}, "has no messages"),
        (
            {"messages": [BEDROCK_HI, BEDROCK_DOTTED, BEDROCK_ROUND[1]], **bedrock_tools("f")},
            "'a.b'",
        ),
        ({"messages": [turn("assistant", {"text": "a"}), BEDROCK_HI]}, "only Claude"),
        ({"messages": [turn("system", {"text": "a"}), BEDROCK_HI]}, "pass that as system="),
        (says(), "is empty"),
        (says({"text": ""}), "is blank"),
        (says(text("Hi")), "a block has one key"),
        ({"system": [{"text": ""}]}, "system text is empty"),
        (says(DOTTED_FILE), "leave out the dot"),
        (
            {"messages": [BEDROCK_HI, BEDROCK_ROUND[0], GIVES_THE_FILE], **bedrock_tools("f")},
            "leave out the dot",
        ),
        (says({"text": "a"}, *[{"cachePoint": {}}] * 5), "Found 5"),
        ({"messages": [BEDROCK_HI, *BEDROCK_ROUND]}, "^The toolConfig field must be defined"),
        (bedrock_tools("a.b"), "regular expression"),
        (bedrock_tools("f", "f"), "already defined"),
    ],
    "ollama": [(says(text("Hi")), "'content' must be a string")],
}
ACCEPTED = {
    "chat": [
        {"tools": [{"type": "openrouter:web_search"}]},
        says({"type": "a_part_of_next_year"}),
        {"messages": [HI, turn("assistant", {"type": "thinking", "thinking": [text("Hm")]}), HI]},
    ],
    "responses": [
        {"input": [], "instructions": "Greet them.", "conversation": "conv_1"},
        {"input": [HI, {"type": "tool_search_call", "call_id": None, "arguments": {}}]},
        {"input": [HI, SHELL, SHELL_GAVE]},
        {"input": [SHELL_GAVE], "conversation": "conv_1"},
        {"input": [HI, SHELL | {"type": "local_shell_call"}, LOCAL_SHELL_GAVE]},
        FORCES_G | {"conversation": "conv_1"},
        FORCES_G | {"prompt": {"id": "pmpt_1"}},
        FORCES_G | {"input": [HI, {"type": "additional_tools", "tools": []}]},
        FORCES_G | {"tools": [{"type": "tool_search"}]},
    ],
    "anthropic": [
        {"tools": [claude_tool("a" * 128), {"type": "mcp_toolset"}, {"type": "mcp_toolset"}]},
        {"messages": [HI, *claude_round(before=[text(" ")]), *claude_round(name="g")]},
        {"messages": [HI, turn("assistant")], "max_tokens": 0},
        {"messages": [HI | {"a_new_key": 1}], "anthropic_beta": ["a-new-beta"]},
        CLAUDE_FORCES_G | {"messages": [HI, turn("system", ADDS_G)]},
        CLAUDE_FORCES_G | {"mcp_servers": [{"name": "shop"}]},
        {"messages": [HI, turn("system", text("Be brief."))]},
        {"messages": [turn("system") | {"output_config": {"effort": "low"}}, HI]},
        {"messages": [HI, *claude_round()], **THINKING},
        {"messages": [HI, turn("assistant", SEARCHES, FOUND), HI]},
        {"messages": [HI, turn("assistant", SEARCHES)]},
        {"messages": [HI, *claude_round(before=[SEARCHES]), turn("assistant", FOUND), HI]},
        THINKING | {"max_tokens": 9, "anthropic_beta": ["interleaved-thinking-2025-05-14"]},
        says(*[MARKED] * 4),
    ],
    "gemini": [gemini_tools("a.b:c"), {"contents": {"parts": {"text": ""}}}],
    "bedrock": [{"messages": [BEDROCK_HI, BEDROCK_HI, *BEDROCK_ROUND], **bedrock_tools("f")}],
}


@pytest.mark.parametrize(
    ("protocol", "changes", "words"),
    [pytest.param(p, *case, id=f"{p}: {case[1]}") for p in REJECTED for case in REJECTED[p]],
)
def test_it_is_rejected_and_the_test_would_fail(protocol, changes, words):
    caller = Caller(protocol)
    with pytest.raises(ModelError, match=words) as caught:
        caller.ask(changes)
    assert caught.value.status == 400
    [problem] = caller.provider._problems() + caller.model._problems()
    assert InvalidPrompt.__name__ in problem or "The fake provider rejects" in problem


@pytest.mark.parametrize(("protocol", "changes"), [(p, c) for p in ACCEPTED for c in ACCEPTED[p]])
def test_it_is_accepted(protocol, changes):
    assert Caller(protocol).ask(changes).text == "OK"


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("api.mistral.ai", 200),
        ("localhost:11434", 200),
        ("api.openai.com", 400),
        ("gateway.example", 400),
        ("notx.ai", 400),
    ],
)
def test_a_host_known_to_be_anothers_is_spared_the_originals_rules(host, status):
    empty_calls = {"messages": [{"role": "assistant", "content": "a", "tool_calls": []}, HI]}
    assert Caller("chat", host=host).send(empty_calls).status == status
    assert Caller("anthropic", host=host).send({"temperature": 1.5}).status == status


def test_anthropics_thinking_must_come_back_as_it_went():
    caller = Caller("anthropic", reply(reasoning="Hm", tool_calls=ToolCall("c", "f")))
    thought, _ = caller.json(THINKING)["content"]

    def send_back(*before, options=THINKING):
        return caller.ask({"messages": [HI, *claude_round(before=before)], **options}).text

    assert send_back(thought) == send_back(options={}) == "OK"
    spoiled = thought["signature"][1:], b64encode(thought["signature"].encode()).decode()
    for altered in ({"thinking": "[masked]"}, *({"signature": each} for each in spoiled)):
        with pytest.raises(ModelError, match="Invalid `signature` in `thinking` block"):
            send_back(thought | altered)
    with pytest.raises(ModelError, match="must start with a thinking block.* drops the thinking"):
        send_back()
    with pytest.raises(ModelError, match="drops the thinking that came with tool call 'own'"):
        caller.ask({"messages": [HI, *claude_round("own")], **THINKING})
    made_up = [turn("user", text("Another chat")), *claude_round("own")]
    assert caller.ask({"messages": made_up, **THINKING}).text == "OK"
    made_up[0], made_up[1]["content"][0]["input"] = HI, {"other": 1}
    assert caller.ask({"messages": made_up, **THINKING}).text == "OK"


def test_a_reasoning_item_must_come_back_with_the_item_that_it_led_to():
    caller = Caller("responses", reply(reasoning="Hm", tool_calls=ToolCall("c", "f")))
    thought, call = caller.json()["output"]

    def send_back(*items):
        result = {"type": "function_call_output", "call_id": "c", "output": "2"}
        return caller.ask({"input": [HI, *items, result]}).text

    assert send_back(thought, call) == send_back(call | {"id": None}) == "OK"
    with pytest.raises(ModelError, match="without its required 'reasoning' item: 'rs_1_0'"):
        send_back(call)
    with pytest.raises(ModelError, match="could not be verified"):
        send_back(thought | {"encrypted_content": thought["encrypted_content"][:-1]}, call)


def test_reasoning_that_was_not_stored_must_come_back_with_its_encrypted_content():
    caller = Caller("responses", *[reply("Hello", reasoning="Hm")] * 2)
    unstored, stored = (caller.json({"store": each})["output"] for each in (False, True))

    def send_back(thought, answer, **changes):
        return caller.ask({"input": [HI, thought | changes, answer, HI], "store": False}).text

    assert send_back(*unstored) == send_back(*stored, encrypted_content=None) == "OK"
    with pytest.raises(ModelError, match="not persisted.* lost its encrypted_content"):
        send_back(*unstored, encrypted_content=None)


def test_a_call_in_the_users_message_is_rejected_by_anthropic():
    asks, gives = claude_round()
    with pytest.raises(ModelError, match="only be in `assistant` messages"):
        Caller("anthropic").ask({"messages": [HI, asks | {"role": "user"}, gives]})


def test_an_items_id_is_no_previous_response():
    caller = Caller("responses", "First.")
    first = caller.json()
    assert caller.ask({"previous_response_id": first["id"]}).text == "OK"
    with pytest.raises(ModelError, match="'msg_1', which is an item and not a response"):
        caller.ask({"previous_response_id": first["output"][0]["id"]})


@pytest.mark.parametrize("kept", [[SEARCHES], [FOUND], [SEARCHES, FOUND]])
def test_our_own_requests_leave_out_half_a_hosted_call(kept):
    said = Message(role="assistant", parts=[*(Opaque("anthropic", each) for each in kept), "Rain."])
    turns = write_turns([Message.user("Weather?"), said, Message.user("Thanks")])
    assert turns[1]["content"] == [*(kept if kept[1:] else ()), text("Rain.")]


@pytest.mark.parametrize(
    ("replies", "sent"),
    [
        ([[SEARCHES, FOUND], [SEARCHES]], [SEARCHES, FOUND]),
        ([[SEARCHES], [FOUND]], []),
    ],
)
def test_leaving_one_half_out_orphans_no_other(replies, sent):
    messages = [Message.user("Hi")]
    for blocks in replies:
        parts = [Opaque("anthropic", each) for each in blocks]
        messages += [Message(role="assistant", parts=parts), Message.user("Go on")]
    said = (turn["content"] for turn in write_turns(messages) if turn["role"] == "assistant")
    assert [block for blocks in said for block in blocks] == sent
