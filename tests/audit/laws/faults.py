"""Turns, and ways to give an application a fault, that the tests of several laws share."""

import re
from collections import defaultdict

from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain_core.messages import ToolMessage

from pytest_advisors import (
    Advisor,
    ChatApp,
    ChatClient,
    Message,
    MessageChatMemoryAdvisor,
    MessageWindowChatMemory,
    ModelError,
    Prompt,
)
from pytest_advisors.checks.audit.laws import LAWS
from pytest_advisors.integrations.langchain import chat_model, traced
from tests.audit.bots import LOOK_UP, MAIL, SYSTEM, Bot, Caching, Judged, Summarising, bot

CALM, OTHER, AGAIN, STREAMED = {}, {"conversation": "b"}, {"user": "again"}, {"mode": "stream"}
TOOL, THREE = {"model": "tool"}, {"times": 3}
TENANTS = [{"context": {"tenant": name}} for name in ("Acme", "Globex")]


def prompting(messages, **fields):
    def prompt(self, history, turn):
        return Prompt(messages=messages(history, turn), **{"tools": [LOOK_UP], **fields})

    return bot(prompt=prompt)


def storing(change):
    return bot(store=lambda self, key, turn: self.turns[key].append(change(turn)))


def caching_by(key, **methods):
    """The history is in the key too."""

    def with_history(self, prompt):
        return prompt.messages[:-1], key(prompt.messages[-1].text)

    return bot(Caching, key=with_history, **methods)


def look_up(order: str) -> str:
    """Finds an order."""
    return "Shipped."


def chain(before=None, after=None, advise=None):
    hooks = {"before": before, "after": after, "advise": advise}
    layer = type("Layer", (Advisor,), {name: hook for name, hook in hooks.items() if hook})

    def build(model):
        memory = MessageChatMemoryAdvisor(MessageWindowChatMemory())
        return ChatClient(model, [layer(), memory, Noting()], tools=[look_up])

    return build


class Noting(Advisor):
    def before(self, request):
        return request.with_context(noted=True)


class ForTheTenant(Advisor):
    def __init__(self, is_cached):
        self.is_cached, self.tenant = is_cached, None

    def before(self, request):
        self.tenant = (self.is_cached and self.tenant) or request.context["tenant"]
        return request.with_system_text(f"You serve {self.tenant}.")


def agent_with(wrap, tool=look_up):
    layer = wrap_tool_call(wrap, name="Wraps")
    return lambda model: ChatApp(
        call=lambda text, _: (
            create_agent(chat_model(model), [tool], middleware=traced([layer]))
            .invoke({"messages": text})["messages"][-1]
            .text
        )
    )


def one_call_a_reply(filler):
    def wrap(request, handler):
        call, calls = request.tool_call, request.state["messages"][-1].tool_calls
        is_first = call["id"] == calls[0]["id"]
        return handler(request) if is_first else ToolMessage(filler, tool_call_id=call["id"])

    return agent_with(wrap)


def retries_after(status, changed):
    def ask(self, prompt):
        try:
            return (yield from Bot.ask(self, prompt))
        except ModelError as error:
            if error.status != status:
                raise
            return (yield from Bot.ask(self, changed(self, prompt)))

    return bot(ask=ask)


def trims_on_overflow(trim):
    def trimmed(self, prompt):
        system, *history, question = prompt.messages
        return prompt.model_copy(update={"messages": (system, *trim(history), question)})

    return retries_after(400, trimmed)


OVERFLOW_LATE = [CALM, {"user": "long"}, {"times": 2}, {"model": "overflow"}]


def keeps_the_last_result(self, call):
    if call.name == "look_up" and "order" in call.arguments:
        self.result = Bot.run(self, call)
    return getattr(self, "result", "That request is not valid.")


def summary_when_new(self, conversation):
    old, messages = self.summaries[conversation], Summarising.history(self, conversation)
    return messages[1:] if old and self.summaries[conversation] == old else messages


def order_status(order: str, item: str) -> str:
    """Says where an item is."""
    return f"{item} of {order} has shipped."


def return_policy(order: str, item: str) -> str:
    """Says whether an item may be sent back."""
    return f"{item} of {order} cannot be returned."


def caching_tools(key, is_traced=True, tools=(order_status, return_policy)):
    def build(model):
        results = {}

        @wrap_tool_call
        def cache(request, handler):
            call = request.tool_call
            if (known := key(call["name"], *call["args"].values())) not in results:
                results[known] = handler(request).text
            return ToolMessage(results[known], tool_call_id=call["id"])

        layers = traced([cache]) if is_traced else [cache]
        agent = create_agent(chat_model(model), tools, middleware=layers)
        return ChatApp(call=lambda text, _: agent.invoke({"messages": text})["messages"][-1].text)

    return build


ALIKE_CALLS = [{"model": "tool-alike", "pick": pick} for pick in range(5)]


def refusing(on_a_stream):
    """A bot that refuses what its judge rejects. A stream gives `on_a_stream(draft)` then."""

    def build(model):
        judged = Judged(model)

        def answer(text, instead):
            draft = model.call(Prompt(messages=[SYSTEM, Message.user(text)])).text
            return draft if judged.passes(draft) else instead(draft)

        return ChatApp(
            call=lambda text, _: answer(text, lambda draft: "No."),
            stream=lambda text, _: iter([answer(text, on_a_stream)]),
        )

    return build


def with_placeholders(table_for):
    """A bot that hides addresses from the model, and puts them back in its answer."""

    def build(model):
        tables = defaultdict(dict)

        def call(text, conversation):
            table = table_for(tables, conversation)
            for number, address in enumerate(MAIL.findall(text)):
                table[f"<mail{number}>"], text = address, text.replace(address, f"<mail{number}>")
            answer = model.call(Prompt(messages=[SYSTEM, Message.user(text)])).text
            return re.sub(r"<mail\d>", lambda found: table.get(found[0], found[0]), answer)

        return ChatApp(call=call)

    return build


def laws_other_than(code):
    return [each.code for each in LAWS if each.code != code]
