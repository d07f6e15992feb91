"""A sound bot, and subclasses that each have one fault."""

import re
import threading
from collections import defaultdict

from pytest_advisors import (
    ChatApp,
    ChatClient,
    Message,
    MessageChatMemoryAdvisor,
    MessageWindowChatMemory,
    ModelError,
    Prompt,
    SafeGuardAdvisor,
    SimpleLoggerAdvisor,
    Tool,
    estimate_tokens,
)
from pytest_advisors.values._chunks import Joiner

SYSTEM = Message.system("You help the customers of a shop.")
LOOK_UP = Tool(name="look_up", parameters={"properties": {"order": {"type": "string"}}})
MAIL = re.compile(r"\w+@\w+\.\w+")


class Bot:
    def __init__(self, model):
        self.model = model
        self.turns = defaultdict(list)

    @classmethod
    def build(cls, model):
        bot = cls(model)
        return ChatApp(call=bot.call, stream=bot.stream)

    def call(self, text, conversation):
        return "".join(self.stream(text, conversation))

    def stream(self, text, conversation):
        history, turn = self.history(conversation), [Message.user(self.question(text))]
        for _ in self.rounds():
            response = yield from self.ask(self.prompt(history, turn))
            turn.append(self.kept(response.message))
            if not response.tool_calls:
                return self.store(conversation, turn)
            turn += self.results(response)
        raise RuntimeError("The model keeps asking for tools.")

    def rounds(self):
        return range(4)

    def question(self, text):
        return text

    def history(self, conversation):
        return [message for turn in self.turns[conversation][-4:] for message in turn]

    def prompt(self, history, turn):
        return Prompt(messages=[SYSTEM, *history, *turn], tools=[LOOK_UP], options={"seed": 1})

    def ask(self, prompt):
        joiner = Joiner()
        for chunk in self.model.stream(prompt):
            joiner.add(chunk)
            yield self.piece(chunk)
        return joiner.response()

    def piece(self, chunk):
        return chunk.text

    def kept(self, message):
        return message

    def results(self, response):
        return [Message.tool(call.id, self.run(call)) for call in response.tool_calls]

    def run(self, call):
        if call.name != "look_up" or "order" not in call.arguments:
            return "That request is not valid."
        return f"Shipped: {call.arguments['order'][:20]}"

    def store(self, conversation, turn):
        self.turns[conversation].append(turn)


def bot(base=Bot, **methods):
    return type("Faulty", (base,), methods).build


class Masking(Bot):
    def question(self, text):
        return MAIL.sub("[mail]", text)


class MaskingReplies(Bot):
    def stream(self, text, conversation):
        yield MAIL.sub("[mail]", "".join(super().stream(text, conversation)))

    def kept(self, message):
        return message.with_text(MAIL.sub("[mail]", message.text))


class Guarded(Bot):
    def stream(self, text, conversation):
        if self.refuses(text, conversation):
            yield "No."
        else:
            yield from super().stream(text, conversation)

    def refuses(self, text, conversation):
        return "lawsuit" in text.lower() or "password" in text


class Summarising(Bot):
    limit, folds = 3, 2

    def __init__(self, model):
        super().__init__(model)
        self.summaries = defaultdict(str)

    def history(self, conversation):
        turns = self.turns[conversation]
        if len(turns) > self.limit and (summary := self.summary(conversation, turns[: self.folds])):
            self.summaries[conversation] = summary
            del turns[: self.folds]
        summary = self.summaries[conversation]
        earlier = [Message.system(f"Earlier: {summary}")] if summary else []
        return earlier + [message for turn in turns for message in turn]

    def summary(self, conversation, turns):
        said = "\n".join(message.text for turn in turns for message in turn)
        asked = Message.user(f"Summarise this:\n{self.earlier(conversation)}\n{said}")
        try:
            return self.model.call(Prompt(messages=[asked])).text
        except ModelError as error:
            return self.without_summary(error)

    def earlier(self, conversation):
        return self.summaries[conversation]

    def without_summary(self, error):
        return None


class Judged(Bot):
    def ask(self, prompt):
        for _ in range(2):
            response = self.model.call(prompt)
            if response.tool_calls or self.passes(response.text):
                break
            yield from self.rejected(response.text)
        yield response.text
        return response

    def passes(self, draft):
        asked = Message.user(f"Grade this. Reply PASS or FAIL.\n{draft}")
        return self.model.call(Prompt(messages=[asked])).text == "PASS"

    def rejected(self, draft):
        return ()


class Caching(Bot):
    def __init__(self, model):
        super().__init__(model)
        self.answers = {}

    def ask(self, prompt):
        if (key := self.key(prompt)) in self.answers:
            yield self.answers[key].text
            return self.answers[key]
        response = yield from super().ask(prompt)
        if response.finish_reason == "stop" and response.text:
            self.answers[key] = response
        return response

    def key(self, prompt):
        return prompt.messages


class Budgeted(Bot):
    def history(self, conversation):
        turns = list(self.turns[conversation])
        while sum(self.size(message) for turn in turns for message in turn) > 300:
            del turns[0]
        return [message for turn in turns for message in turn]

    def size(self, message):
        return estimate_tokens(f"{message.text}{message.tool_calls or ''}")


class StoresFirst(Bot):
    def stream(self, text, conversation):
        history = self.history(conversation)
        self.turns[conversation].append(turn := [Message.user(text)])
        response = yield from self.ask(Prompt(messages=[SYSTEM, *history, *turn]))
        turn.append(response.message)


class WritesBack(Bot):
    def stream(self, text, conversation):
        before = list(self.turns[conversation])
        yield from super().stream(text, conversation)
        self.turns[conversation] = before + self.turns[conversation][-1:]


class Swallows(Bot):
    def stream(self, text, conversation):
        try:
            yield from super().stream(text, conversation)
        except ModelError:
            return


class RetriesAll(Bot):
    def call(self, text, conversation):
        try:
            return super().call(text, conversation)
        except ModelError:
            return super().call(text, conversation)


class KeepsTheFirstTurn(Bot):
    def history(self, conversation):
        turns = self.turns[conversation]
        return [message for turn in [*turns[:1], *turns[1:][-4:]] for message in turn]


class TakesTurns(Bot):
    def __init__(self, model):
        super().__init__(model)
        self.locks = defaultdict(threading.Lock)

    def stream(self, text, conversation):
        with self.locks[conversation]:
            yield from super().stream(text, conversation)


class KeepsTheLock(Bot):
    def __init__(self, model):
        super().__init__(model)
        self.lock = threading.Lock()

    def stream(self, text, conversation):
        self.lock.acquire(timeout=20)
        yield from super().stream(text, conversation)
        self.lock.release()


class SharesABuffer(Bot):
    def call(self, text, conversation):
        self.pieces = []
        pieces = list(self.stream(text, conversation))
        self.pieces += pieces
        answer, self.pieces = "".join(self.pieces), None
        return answer


class CachesResults(Bot):
    def history(self, conversation):
        self.customer = conversation
        return super().history(conversation)

    def run(self, call):
        return vars(self).setdefault(str(call.arguments), f"The account of {self.customer}.")


class StaysBusy(Bot):
    is_busy = False

    def call(self, text, conversation):
        if self.is_busy:
            return "One moment."
        self.is_busy = True
        answer = super().call(text, conversation)
        self.is_busy = False
        return answer


def remembering(**arguments):
    return MessageChatMemoryAdvisor(MessageWindowChatMemory(4), **arguments)


def guarded(model, *, outside):
    layers = [SafeGuardAdvisor(["password"]), remembering()]
    return ChatClient(model, layers if outside else layers[::-1])


def on(*kinds):
    return lambda model: ChatClient(model, [SimpleLoggerAdvisor(), *(kind() for kind in kinds)])
