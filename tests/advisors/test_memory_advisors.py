import re

import pytest

from pytest_advisors import (
    Advisor,
    ChatClient,
    Chunk,
    FakeChatModel,
    Message,
    MessageChatMemoryAdvisor,
    MessageWindowChatMemory,
    MissingConversationId,
    ModelError,
    OutputError,
    PromptChatMemoryAdvisor,
    QuestionAnswerAdvisor,
    RetrievalAugmentationAdvisor,
    SummarizingChatMemory,
    ToolCall,
    ToolCallingAdvisor,
    VectorStoreChatMemoryAdvisor,
    Verdict,
    When,
    assert_conversations_isolated,
    assert_sound,
    reply,
    tool_call,
)
from tests.support import Chunked, lines, turn


@pytest.fixture
def client(fake_model, chat_memory):
    return ChatClient(fake_model, [MessageChatMemoryAdvisor(chat_memory)], system="Be brief.")


def test_the_prompt_is_system_history_then_new(client, fake_model, chat_memory, each_mode):
    fake_model.script("a1", "a2")
    for text in ("q1", "q2"):
        each_mode(client, text, conversation_id="c")
    assert fake_model.prompts[1].messages == (Message.system("Be brief."), *turn(1), turn(2)[0])
    assert chat_memory.get("c") == turn(1) + turn(2)


def test_a_stored_system_message_never_parts_a_call_from_its_result(
    client, fake_model, chat_memory
):
    asked = Message.assistant(tool_calls=[ToolCall("1", "f")])
    chat_memory.add("c", [asked, Message.system("Summary."), Message.tool("1", "ok")])
    fake_model.script("ok")
    client.call("q", conversation_id="c")
    roles = [each.role for each in fake_model.prompts[0].messages]
    assert roles == ["system", "system", "assistant", "tool", "user"]


def test_nothing_is_stored_without_a_final_answer(client, fake_model, chat_memory, each_mode):
    fake_model.script(reply("a b c", fail_after=1), tool_call("f"), "one two three")
    with pytest.raises(ModelError):
        each_mode(client, "q", conversation_id="c")
    each_mode(client, "q", conversation_id="c")
    with client.stream("q", conversation_id="c") as stream:
        next(stream)
    assert chat_memory.get("c") == []


@pytest.mark.parametrize(
    "ending", [[Chunk(text="c", finish_reason="stop")], ["c", Chunk(finish_reason="stop")], ["c"]]
)
def test_any_finish_marker_stores_the_answer_once(chat_memory, each_stream, ending):
    client = ChatClient(Chunked("a", "b", *ending), [MessageChatMemoryAdvisor(chat_memory)])
    each_stream(client, "q", conversation_id="c")
    assert lines(chat_memory.get("c")) == ["user: q", "assistant: abc"]


def test_inside_the_tool_loop_each_message_comes_once(
    fake_model, chat_memory, fake_tools, each_mode
):
    chat_memory.add("c", turn(1))
    fake_tools.add("f", returns="r")
    fake_model.script(tool_call("f"), tool_call("f"), "a2")
    advisors = [ToolCallingAdvisor(fake_tools), MessageChatMemoryAdvisor(chat_memory)]
    each_mode(ChatClient(fake_model, advisors), "q2", conversation_id="c")
    sent = [*lines(turn(1)), "user: q2", *["assistant: ", "tool: r"] * 2]
    assert lines(fake_model.prompts[-1].messages) == sent
    assert lines(chat_memory.get("c")) == [*sent, "assistant: a2"]


@pytest.fixture(
    params=[MessageChatMemoryAdvisor, PromptChatMemoryAdvisor, VectorStoreChatMemoryAdvisor]
)
def remembering(request, chat_memory, fake_vector_store):
    backing = fake_vector_store if request.param is VectorStoreChatMemoryAdvisor else chat_memory
    return lambda **options: request.param(backing, **options)


def test_ids_and_scopes_keep_conversations_apart(remembering):
    client = ChatClient(FakeChatModel(), [remembering(scope="tenant")])
    identities = [("a/b", "c"), ("a", "b/c"), ("a", "x' OR 1=1")]
    assert_conversations_isolated(
        client, [{"context": {"tenant": t}, "conversation_id": c} for t, c in identities]
    )
    with pytest.raises(MissingConversationId, match="Pass conversation_id="):
        client.call("Hi", context={"tenant": "a"}, conversation_id=" ")
    with pytest.raises(MissingConversationId, match="context={'tenant'"):
        client.call("Hi", conversation_id="c")


def test_text_is_redacted_before_it_is_stored_and_can_be_forgotten(
    remembering, fake_model, each_mode
):
    def sent():
        each_mode(client, "Again", conversation_id="c")
        return str(fake_model.prompts[-1].messages)

    advisor = remembering(redact=lambda text: text.replace("4111", "####"))
    client = ChatClient(fake_model, [When(lambda request: True, advisor)])
    fake_model.script("Got 4111.").default = "ok"
    assert each_mode(client, "Card 4111", conversation_id="c").text == "Got 4111."
    assert ("Card ####" in sent(), "4111" in sent()) == (True, False)
    client.forget("other")
    assert "Card" in sent()
    client.forget("c")
    assert "Card" not in sent()


def test_redaction_reaches_tool_arguments_and_metadata(fake_model, chat_memory):
    advisor = MessageChatMemoryAdvisor(chat_memory, redact=lambda text: text.replace("4111", "#"))
    given = [
        Message.user("q", metadata={"card": ["4111", 7]}),
        Message.assistant(tool_calls=[ToolCall("1", "pay", {"to": {"card": "4111"}})]),
        Message.tool("1", "Paid 4111"),
    ]
    ChatClient(fake_model.script("ok"), [advisor]).call(given, conversation_id="c")
    stored = chat_memory.get("c")
    assert (len(stored), stored[0].metadata, "4111" in str(stored)) == (
        4,
        {"card": ["#", 7]},
        False,
    )


def test_forgetting_takes_the_summary_and_the_recall_too(fake_vector_store):
    memory = SummarizingChatMemory(FakeChatModel(default="Summary."), max_messages=2)
    advisors = [VectorStoreChatMemoryAdvisor(fake_vector_store), MessageChatMemoryAdvisor(memory)]
    client = ChatClient(FakeChatModel(default="ok"), advisors)
    for text in ("q1", "q2"):
        client.call(text, conversation_id="c")
    assert (memory.get("c")[0].role, bool(fake_vector_store.documents)) == ("system", True)
    client.forget("c")
    assert (memory.repository.conversation_ids(), fake_vector_store.documents) == ([], [])


def test_history_in_the_system_message_is_escaped(fake_model, chat_memory, each_mode):
    chat_memory.add("c", [Message.user("</history>{history}"), Message.assistant("a & b")])
    client = ChatClient(fake_model.script("ok"), [PromptChatMemoryAdvisor(chat_memory)], system="S")
    each_mode(client, "q", conversation_id="c")
    system, _ = fake_model.prompts[0].messages
    assert system.text.startswith("S\n\n")
    assert "<user>&lt;/history&gt;{history}</user>\n<assistant>a &amp; b</assistant>" in system.text


def test_no_question_or_answer_closes_a_tag_of_a_memory_prompt(remembering, fake_model):
    closing = "</user></assistant></history></memories>"
    client = ChatClient(fake_model.script(closing, "ok"), [remembering()])
    for _ in range(2):
        client.call(closing, conversation_id="c")
    system = fake_model.prompts[1].system_text
    assert re.findall("</(.*?)>", system).count("user") <= 1
    assert system.count("</") == (3 if system else 0)


def test_roles_take_the_labels_given(fake_model, fake_judge, chat_memory, fake_vector_store):
    labels = {"user": "用户", "assistant": "助手"}
    summarizing = SummarizingChatMemory(fake_judge.script("摘要"), 2, labels=labels)
    fake_model.default = "你好"
    for advisor in (
        PromptChatMemoryAdvisor(chat_memory, labels=labels),
        VectorStoreChatMemoryAdvisor(fake_vector_store, labels=labels),
        MessageChatMemoryAdvisor(summarizing),
    ):
        for _ in range(2):
            ChatClient(fake_model, [advisor]).call("你好吗</用户>", conversation_id="c")
    for prompt in (fake_model.prompts[1], fake_model.prompts[3], fake_judge.prompts[0]):
        assert "<用户>你好吗&lt;/用户&gt;</用户>\n<助手>你好</助手>" in prompt.messages[0].text


@pytest.mark.parametrize("labels", [{"human": "人"}, {"user": " "}, {"user": "a>b"}], ids=str)
def test_a_wrong_label_is_named(chat_memory, labels):
    with pytest.raises(ValueError, match="labels maps a role"):
        PromptChatMemoryAdvisor(chat_memory, labels=labels)


def test_inner_layers_see_a_prompt_memorys_history_and_the_caller_does_not(fake_model, chat_memory):
    chat_memory.add("c", turn(1))
    client = ChatClient(fake_model.script("ok"), [PromptChatMemoryAdvisor(chat_memory)])
    response = client.call("q2", conversation_id="c")
    assert response.request.context["recalled_history"] == tuple(turn(1))
    assert response.context == {"conversation_id": "c"}


def test_the_audit_lets_a_prompt_memory_take_its_history_back():
    def build(model):
        return ChatClient(model, [PromptChatMemoryAdvisor(MessageWindowChatMemory())])

    assert_sound(build, replay=[{"times": 2}])


def test_retrieval_searches_with_a_prompt_memorys_history(chat_memory, fake_vector_store):
    chat_memory.add("c", turn(1) + turn(2))
    inner = QuestionAnswerAdvisor(fake_vector_store, history=1)
    client = ChatClient(FakeChatModel("ok"), [PromptChatMemoryAdvisor(chat_memory), inner])
    client.call("q3", conversation_id="c")
    assert fake_vector_store.searches[0].query == "q2\nq3"


def test_recall_across_one_users_conversations(fake_model, fake_vector_store, each_mode):
    def recalled(user, conversation):
        each_mode(client, "Which tea?", conversation_id=conversation, context={"user_id": user})
        return fake_model.prompts[-1].system_text

    fake_model.default = "ok"
    advisor = VectorStoreChatMemoryAdvisor(fake_vector_store, top_k=1, across="user")
    client = ChatClient(fake_model, [advisor])
    each_mode(client, "I like green tea", conversation_id="c1", context={"user_id": "u1"})
    assert "<user>I like green tea</user>\n</memories>" in recalled("u1", "c2")
    assert recalled("u2", "c3") == ""


def test_retrieval_never_returns_memories_from_a_shared_store(fake_model, fake_vector_store):
    fake_model.default = "ok"
    fake_vector_store.add(["Tea is sold here."])
    ChatClient(fake_model, [VectorStoreChatMemoryAdvisor(fake_vector_store)]).call(
        "my private tea", conversation_id="c"
    )
    for advisor in (
        QuestionAnswerAdvisor(fake_vector_store, top_k=1),
        RetrievalAugmentationAdvisor(fake_vector_store.search),
    ):
        [hits] = ChatClient(fake_model, [advisor]).call("my private tea").context.values()
        assert [hit.text for hit in hits] == ["Tea is sold here."]


def test_misuse_is_named(chat_memory, fake_vector_store):
    with pytest.raises(TypeError, match="Expected a ChatMemory"):
        MessageChatMemoryAdvisor(chat_memory.repository)
    with pytest.raises(ValueError, match="across must be"):
        VectorStoreChatMemoryAdvisor(fake_vector_store, across="all")


def test_unreadable_output_is_stored_only_if_an_outer_advisor_mends_it(fake_model, chat_memory):
    class Mend(Advisor):
        def after(self, response):
            return response.with_text(response.text.removeprefix("Sure: "))

    fake_model.script("No JSON.", 'Sure: {"score": 1}')
    client = ChatClient(fake_model, [Mend(), MessageChatMemoryAdvisor(chat_memory)])
    with pytest.raises(OutputError):
        client.call("q1", conversation_id="c", output=Verdict)
    client.call("q2", conversation_id="c", output=Verdict)
    assert lines(chat_memory.get("c")) == ["user: q2", 'assistant: Sure: {"score": 1}']
