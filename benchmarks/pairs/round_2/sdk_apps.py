"""Pairs on the plain OpenAI and Anthropic SDKs."""

from .common import MAX_ROUNDS, TOOLS, History, NoAnswer, pair, require_text
from .providers import (
    Ask,
    ChatCompletions,
    Messages,
    Responses,
    application,
    parsed,
    require_whole,
    schema,
)


class Bot:
    """A sound assistant. Each pair overrides the one step in which its twins differ."""

    def __init__(self, api, *, tools=(), keep=None, fallback=None):
        self.api, self.tools, self.fallback = api, tools, fallback
        self.history = History(keep)

    def app(self):
        return application(self.api, self.turn)

    def turn(self, text, conversation_id):
        require_text(text)
        earlier = self.history.turns(conversation_id)
        past = self.recalled(earlier)
        new = [{"role": "user", "content": text}]
        for number in range(MAX_ROUNDS):
            reply = yield from self.ask(self.request([*past, *new], number))
            self.check(reply)
            if not reply.calls:
                new.append({"role": "assistant", "content": reply.text})
                self.save(conversation_id, earlier, new)
                return reply.text
            if number < MAX_ROUNDS - 1:
                results = [(call, *self.run(call)) for call in reply.calls.values()]
                new += self.api.tool_round(reply, results)
        raise NoAnswer("The model kept asking for tools.")

    def recalled(self, turns):
        return [message for turn in turns for message in turn]

    def request(self, messages, number):
        return self.api.request(messages, self.tools)

    def ask(self, request):
        first = Ask(request)
        try:
            return (yield first)
        except self.api.errors as error:
            status = getattr(error, "status_code", 500)
            if not self.fallback or first.shown or (status < 500 and status != 429):
                raise
        return (yield Ask(request | {"model": self.fallback}))

    def check(self, reply):
        require_whole(self.api, reply)
        if not reply.calls and not reply.text.strip():
            raise NoAnswer("The reply is empty.")

    def arguments(self, call):
        return parsed(call.arguments)

    def run(self, call):
        """The result's text, and whether it is an error."""
        function = next((each for each in self.tools if each.__name__ == call.name), None)
        if function is None:
            return f"Error: there is no tool named {call.name}.", True
        arguments, shape = self.arguments(call), schema(function)
        if arguments is None:
            return "Error: the arguments are not a valid JSON object.", True
        fits = set(shape["required"]) <= set(arguments) <= set(shape["properties"])
        if not fits or not all(isinstance(value, str) for value in arguments.values()):
            return f"Error: invalid arguments; give text for {list(shape['properties'])}.", True
        return function(**arguments), False

    def save(self, conversation_id, earlier, new):
        self.history.add(conversation_id, new)


def parallel_calls_merged(model, mended):
    class OneSlot(ChatCompletions):
        def slot(self, fragment):
            return 0

    return Bot(ChatCompletions() if mended else OneSlot(), tools=TOOLS).app()


def window_cuts_a_turn(model, mended):
    class Windowed(Bot):
        def recalled(self, turns):
            messages = super().recalled(turns)[-10:]
            while mended and messages and messages[0]["role"] != "user":
                del messages[0]
            return messages

    return Windowed(ChatCompletions(), tools=TOOLS, keep=10).app()


def filtered_reply_passes_as_empty(model, mended):
    class Faq(Bot):
        """Has no memory, and so can reuse its answer to a repeated question."""

        def __init__(self, api):
            super().__init__(api)
            self.cache = {}

        def turn(self, text, conversation_id):
            if cached := self.cache.get((conversation_id, text)):
                yield cached
                return cached
            answer = yield from super().turn(text, conversation_id)
            self.cache[conversation_id, text] = answer
            return answer

        def check(self, reply):
            if mended or reply.streamed or reply.text or reply.calls:
                super().check(reply)

        def save(self, conversation_id, earlier, new):
            pass

    return Faq(ChatCompletions()).app()


def incomplete_stream_passes(model, mended):
    class AnyEndWillDo(Responses):
        def feed(self, reply, event):
            piece = super().feed(reply, event)
            if event.type in ("response.incomplete", "response.failed"):
                reply.ending = "completed"
            return piece

    return Bot(Responses() if mended else AnyEndWillDo(), keep=12).app()


def broken_arguments_run_as_none(model, mended):
    class Lenient(Bot):
        def arguments(self, call):
            return super().arguments(call) or {}

    kind = Bot if mended else Lenient
    return kind(ChatCompletions(), tools=TOOLS[::-1], keep=12, fallback="gpt-5-mini").app()


def overlapping_turn_lost(model, mended):
    class WritesBack(Bot):
        def save(self, conversation_id, earlier, new):
            self.history.replace(conversation_id, [*earlier, new])

    return (Bot if mended else WritesBack)(Messages(), fallback="claude-haiku-4-5").app()


def empty_text_in_history(model, mended):
    class KeepsEmpty(Bot):
        def check(self, reply):
            require_whole(self.api, reply)

    return (Bot if mended else KeepsEmpty)(Messages(), tools=TOOLS, keep=12).app()


def tool_choice_stays_forced(model, mended):
    class LooksUpFirst(Bot):
        def request(self, messages, number):
            choice = "auto" if number and mended else "any"
            return super().request(messages, number) | {"tool_choice": {"type": choice}}

    return LooksUpFirst(Messages(), tools=TOOLS, keep=12).app()


PAIRS = [
    pair(
        "parallel_calls_merged",
        "google/adk-python/issues/1038",
        "On a stream, the fragments of parallel tool calls are joined into one broken call.",
        parallel_calls_merged,
    ),
    pair(
        "window_cuts_a_turn",
        "openai/openai-agents-python/issues/3738",
        "The window counts messages, so it can open with a tool result whose call was cut off.",
        window_cuts_a_turn,
    ),
    pair(
        "filtered_reply_passes_as_empty",
        "openai/openai-agents-python/pull/4159",
        "Without streaming, a reply that the content filter emptied is returned as an empty "
        "success, while the streams raise.",
        filtered_reply_passes_as_empty,
    ),
    pair(
        "incomplete_stream_passes",
        "pydantic/pydantic-ai/issues/7911",
        "A Responses stream that ends as incomplete is delivered and stored as whole, while the "
        "same reply raises without streaming.",
        incomplete_stream_passes,
    ),
    pair(
        "broken_arguments_run_as_none",
        "langchain-ai/langchain-litellm/issues/249",
        "Arguments that are not valid JSON become an empty object, so a tool runs on its "
        "defaults and the model is told of no error.",
        broken_arguments_run_as_none,
    ),
    pair(
        "overlapping_turn_lost",
        "google/adk-python/issues/5244",
        "Each turn writes back the history that it read, so one of two overlapping turns is lost.",
        overlapping_turn_lost,
    ),
    pair(
        "empty_text_in_history",
        "google/adk-python/pull/6983",
        "An empty reply is kept in the history, and makes the conversation's later calls fail.",
        empty_text_in_history,
    ),
    pair(
        "tool_choice_stays_forced",
        "openai/openai-agents-python/pull/263",
        "The forced tool choice is not lifted after a tool has run, so a model that obeys it "
        "can never answer.",
        tool_choice_stays_forced,
    ),
]
