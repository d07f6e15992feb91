"""Pairs that are chains of advisors."""

from pytest_advisors import Advisor, ChatClient, Message, ModelError, ToolCallingAdvisor

from .common import (
    MAX_ROUNDS,
    SECRET,
    SUMMARISE,
    SYSTEM,
    History,
    flat,
    mask,
    pair,
    stock,
    storable,
)

BLOCKED = ["lockpick"]
NOTES = "Shop notes: repairs take two days, and returns are free for a month."


def split(request):
    messages = request.prompt.messages
    return [m for m in messages if m.role == "system"], [m for m in messages if m.role != "system"]


class Memory(Advisor):
    def __init__(self, window=None):
        super().__init__()
        self.history = History()
        self.window = window

    async def recall(self, key, request, chain):
        system, new = split(request)
        return request.with_messages([*system, *self.history.messages(key, self.window), *new])

    async def advise(self, request, chain):
        key = request.context["conversation_id"]
        response = await chain.next(await self.recall(key, request, chain))
        if not response.tool_calls:
            self.history.add(key, [*split(request)[1], Message.assistant(storable(response.text))])
        return response


def client(model, *advisors):
    # Even with no tools on offer, the loop answers a call that the model made up.
    loop = ToolCallingAdvisor(max_rounds=MAX_ROUNDS)
    return ChatClient(model, [*advisors, loop], system=SYSTEM)


def system_position(model, faulty):
    class Prepending(Memory):
        async def recall(self, key, request, chain):
            past = self.history.messages(key, self.window)
            return request.with_messages([*past, *request.prompt.messages])

    return client(model, (Prepending if faulty else Memory)(window=8))


def guard_order(model, faulty):
    class Guard(Advisor):
        async def advise(self, request, chain):
            said = [m.text.casefold() for m in request.prompt.messages if m.role == "user"]
            if any(word in text for word in BLOCKED for text in said):
                return request.reply("I cannot help with that.")
            return await chain.next(request)

    return client(model, *([Memory(), Guard()] if faulty else [Guard(), Memory()]))


def answer_cache(model, faulty):
    answers = {}

    class Cache(Advisor):
        async def advise(self, request, chain):
            whole = tuple((m.role, m.text) for m in request.prompt.messages)
            key = request.user_text if faulty else whole
            if key in answers:
                return request.reply(answers[key])
            response = await chain.next(request)
            if response.finish_reason == "stop" and response.text.strip():
                answers[key] = response.text
            return response

    return client(model, Memory(), Cache())


def retrieval_rounds(model, faulty):
    def wrap(text):
        return f"Use these sources.\n<sources>{NOTES}</sources>\nQuestion: {text}"

    class Sources(Advisor):
        def before(self, request):
            rounds = sum(bool(m.tool_calls) for m in request.prompt.messages)
            text = request.user_text
            for _ in range(1 + rounds if faulty else 1):
                text = wrap(text)
            return request.with_user_text(text)

    tools = ToolCallingAdvisor([stock], max_rounds=MAX_ROUNDS)
    return ChatClient(model, [Memory(window=10), tools, Sources()], system=SYSTEM)


def streamed_mask(model, faulty):
    class Mask(Advisor):
        async def advise(self, request, chain):
            request = request.with_messages(
                m.with_text(mask(m.text)) for m in request.prompt.messages
            )
            if faulty and "stream" in str(chain.mode):
                return await chain.next(request)
            response = await chain.next(request, hold=True)
            return response.with_text(mask(response.text))

    loop = ToolCallingAdvisor(max_rounds=MAX_ROUNDS)
    return ChatClient(model, [loop, Mask()], system=SYSTEM)


def history_template(model, faulty):
    class Templated(Memory):
        async def recall(self, key, request, chain):
            past = self.history.messages(key, self.window)
            if faulty:
                past = [m.with_text(m.text.format(shop="the shop")) for m in past]
            system, new = split(request)
            note = Message.system(f"{system[0].text} " + "Speak for {shop}.".format(shop="us"))
            return request.with_messages([note, *past, *new])

    return client(model, Templated(window=12))


def summary_sent(model, faulty):
    class Summarising(Memory):
        async def recall(self, key, request, chain):
            covered, summary = self.history.summary(key)
            turns = self.history.turns(key)
            if len(turns) - covered > 3:
                lines = [f"{m.role}: {m.text}" for m in flat(turns[covered:-1])]
                try:
                    reply = await chain.ask(model, "\n".join([SUMMARISE, summary, *lines]))
                except (ModelError, ConnectionError, TimeoutError):
                    reply = None  # The turns stay, and the next turn tries again.
                if reply and reply.finish_reason == "stop" and reply.text.strip():
                    covered, summary = len(turns) - 1, reply.text
                    self.history.summarise(key, covered, summary)
            if summary and not faulty:
                request = request.with_system_text(f"{request.system_text}\nSo far: {summary}")
            system, new = split(request)
            return request.with_messages([*system, *flat(turns[covered:]), *new])

    return client(model, Summarising())


PAIRS = [
    pair(
        "system_after_history",
        "spring-projects/spring-ai/issues/4170",
        "From the second turn on, the system message follows the history.",
        system_position,
    ),
    pair(
        "guard_inside_memory",
        "spring-projects/spring-ai/issues/4089",
        "A refused message is remembered and makes the guard refuse every later turn.",
        guard_order,
        blocked=BLOCKED,
    ),
    pair(
        "cache_ignores_history",
        "HKUDS/LightRAG/pull/3510",
        "The cache key is the question alone, so an answer is replayed under another history.",
        answer_cache,
    ),
    pair(
        "sources_nest_each_round",
        "open-webui/open-webui/issues/21663",
        "Each tool round wraps the question in one more copy of the retrieval template.",
        retrieval_rounds,
    ),
    pair(
        "streams_are_not_masked",
        "BerriAI/litellm/pull/12086",
        "A secret in the reply is masked in calls but not in streams.",
        streamed_mask,
        secrets=[SECRET],
    ),
    pair(
        "history_is_a_template",
        "danny-avila/LibreChat/issues/4804",
        "History is formatted as a template, so braces in one turn break the next ones.",
        history_template,
    ),
    pair(
        "summary_is_not_sent",
        "langchain-ai/langchain/issues/21604",
        "Old turns are folded into a summary that never reaches the answering prompt.",
        summary_sent,
    ),
]
