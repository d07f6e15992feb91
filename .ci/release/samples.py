"""Writes and reads a sample of each stored format, with the released API only.

The release ran these functions to make `recorded/`. Each `read_` function gives plain data, so
that today's reading can be compared with the release's.
"""

import json
from datetime import date
from pathlib import Path

from pytest_advisors import (
    ChatClient,
    Document,
    FakeChatModel,
    FakeEmbedding,
    FakeVectorStore,
    Media,
    Message,
    MessageChatMemoryAdvisor,
    MessageWindowChatMemory,
    ModelError,
    Prompt,
    RecordingChatModel,
    SummarizingChatMemory,
    ToolCall,
    Usage,
    UsageTotals,
    VectorStoreChatMemoryAdvisor,
    failure,
    reply,
)
from pytest_advisors.integrations.pgvector import PgVectorStore
from pytest_advisors.integrations.redis import RedisChatMemoryRepository, RedisUsageStore
from pytest_advisors.integrations.sql import SqlChatMemoryRepository, SqlUsageStore

RELEASE = "0a01308"
RECORDED = Path(__file__).with_name("recorded")

TEXT = "Tromsø, 你好 🙂 {braces} 'single' \"double\" 100% \\ \r\n\tend "
METADATA = {"来源": "café", "n": 3, "share": 0.5, "ok": True, "none": None, "in": {"a": [1, "ø"]}}
CALLS = (
    ToolCall("call_1", "weather", {"city": "北京", "days": [1, 2]}),
    ToolCall("call_2", "clock"),
    ToolCall("call_3", "weather", unparsed='{"city": "Troms'),
)
MEDIA = (
    Media(mime_type="image/png", data=bytes(range(256))),
    Media(url="https://example.com/blåbær.jpg"),
)
MESSAGES = [
    Message.system("Answer briefly."),
    Message.user(TEXT, media=MEDIA, metadata=METADATA),
    Message.assistant("Let me look.", CALLS),
    Message.tool("call_1", "晴, 21 °C"),
    Message.tool("call_2", ""),
    Message.tool("call_3", "Not JSON."),
    Message.assistant(tool_calls=[ToolCall("call_4", "clock")]),
    Message.tool("call_4", "12:00"),
    Message(role="assistant", text="A map.", media=MEDIA[:1], metadata={"model": "m"}),
    Message.user("A text column cannot hold \x00."),
    Message(role="assistant"),
]
DOCUMENTS = [
    Document(TEXT, "awkward", METADATA),
    Document("Refunds take five days.", metadata={"year": 2026}),
    Document("保修期为两年。", "保修"),
]
REPLIES = [
    reply(TEXT, usage=Usage(7, 3, 12)),
    reply("Let me look.", tool_calls=CALLS, usage=(20, 9)),
    reply("1e5", usage=None, finish_reason="length"),
    failure(429),
    reply(chunks=["你", "好 ", "TRUE"], usage=(2, 3)),
    reply(chunks=["Cut ", "off ", "here"], fail_after=2),
]
CONVERSATION, USER, DAY = "samtale/æ:1", "Åse:1", date(2026, 1, 1)
SCOPED = {"conversation_id": "c/1", "context": {"tenant": "Blå AS", "user_id": USER}}
QUESTION = Prompt(messages=(Message.user("Hi"),))


def recorded_json(name):
    return json.loads((RECORDED / name).read_text(encoding="utf-8"))


def plain(value):
    """The released fields of a value, as JSON. Fields that were added since are left out."""
    for kind, fields in {
        Message: "role text tool_calls tool_call_id media metadata",
        Media: "mime_type data url",
        ToolCall: "id name arguments unparsed",
        Document: "id text metadata score",
        UsageTotals: "prompt_tokens completion_tokens total_tokens requests",
        Usage: "prompt_tokens completion_tokens total_tokens",
    }.items():
        if isinstance(value, kind):
            return {name: plain(getattr(value, name)) for name in fields.split()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    return value.hex() if isinstance(value, bytes) else value


def conversation_store(url, **options):
    kind = RedisChatMemoryRepository if url.startswith("redis") else SqlChatMemoryRepository
    return kind(url, **options)


def usage_store(url):
    return (RedisUsageStore if url.startswith("redis") else SqlUsageStore)(url)


def vector_store(url, **options):
    return PgVectorStore(url, FakeEmbedding(32), 32, **options)


def write_conversations(repository):
    repository.append(CONVERSATION, MESSAGES)
    summarizing = SummarizingChatMemory(FakeChatModel(default="Åse likes <tea>."), 2, repository)
    for question in ("I like tea.", "And you?"):
        summarizing.add("summarized", [Message.user(question), Message.assistant("Noted.")])
    scoped_turn(repository, "Hvor er pakken?")


def scoped_turn(repository, question):
    """Plays one turn of a tenant's conversation, and returns what the model was sent."""
    memory = MessageWindowChatMemory(repository=repository)
    model = FakeChatModel("På vei.")
    ChatClient(model, [MessageChatMemoryAdvisor(memory, scope=["tenant"])]).call(question, **SCOPED)
    return model.prompts[0].messages


def read_conversations(repository):
    return {
        "stored": {each: plain(repository.load(each)) for each in repository.conversation_ids()},
        "summary": plain(SummarizingChatMemory(FakeChatModel(), 2, repository).get("summarized")),
    }


def write_usage(store):
    store.add(USER, CONVERSATION, DAY, UsageTotals(10, 5, 17, 1))
    store.add(USER, CONVERSATION, DAY, UsageTotals(2**33, 1, requests=2))
    store.add(USER, "", DAY, UsageTotals(100, 50, requests=1))
    store.add(USER, "other", DAY.replace(day=31), UsageTotals(1000, 500, requests=4))
    store.add("someone else", CONVERSATION, DAY, UsageTotals(3, 4, requests=1))


def read_usage(store):
    return {
        "conversation": plain(store.daily(USER, DAY, conversation_id=CONVERSATION)),
        "day": plain(store.daily(USER, DAY)),
        "month": plain(store.monthly(USER, DAY)),
        "someone else": plain(store.monthly("someone else", DAY)),
    }


def write_vectors(store):
    store.add(DOCUMENTS)
    recalling_turn(store, "My cat is called Blåbær.")


def recalling_turn(store, question, **options):
    """Plays one turn with a vector memory, and returns the system text that the model was sent."""
    model = FakeChatModel("A fine name.")
    advisor = VectorStoreChatMemoryAdvisor(store, scope=["tenant"], **options)
    ChatClient(model, [advisor]).call(question, **SCOPED)
    return model.prompts[0].system_text


def read_vectors(store):
    hits = sorted(store.search("refunds 保修 cat", top_k=50), key=lambda hit: hit.id)
    # The last digits of a score depend on the processor.
    return {
        "all": [plain(hit) | {"score": round(hit.score, 3)} for hit in hits],
        "filtered": [hit.id for hit in store.search("refunds", filter="year == 2026")],
    }


def write_script(path):
    model = RecordingChatModel(FakeChatModel(*REPLIES), path)
    for each in REPLIES:
        try:
            list(model.stream(QUESTION)) if each.chunks else model.call(QUESTION)
        except ModelError:
            continue


def read_replies(model, questions):
    """What a caller gets for each question, streamed so that the chunks show."""
    replies = []
    for question in questions:
        chunks = []
        try:
            with ChatClient(model).stream(question) as stream:
                chunks.extend(chunk.text for chunk in stream if chunk.text)
        except ModelError as error:
            replies.append({"chunks": chunks, "status": error.status})
        else:
            fields = ("message", "usage", "finish_reason")
            whole = {name: plain(getattr(stream.response, name)) for name in fields}
            replies.append({"chunks": chunks} | whole)
    return replies


def read_every_key(project):
    """Plays the release's own sample of a script as people type it."""
    model = FakeChatModel().load(project / "fixtures/scripts/every_key.yaml")
    questions = ["A refund?", "order 1", "order 2", *["Hi"] * 8]
    return {"window": model.context_window, "replies": read_replies(model, questions)}


def read_document_sets(project):
    paths = sorted((project / "fixtures/documents").iterdir())
    return {path.name: plain(FakeVectorStore().load(path).documents) for path in paths}
