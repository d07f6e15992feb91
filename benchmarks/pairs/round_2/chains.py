"""Pairs that are a ChatClient and its advisors."""

import re
import threading
from dataclasses import dataclass

from pytest_advisors import (
    Advisor,
    ChatClient,
    FakeVectorStore,
    LlmJudgeAdvisor,
    Message,
    MessageChatMemoryAdvisor,
    MessageWindowChatMemory,
    ModelError,
    PromptChatMemoryAdvisor,
    SafeGuardAdvisor,
    ToolCallingAdvisor,
    VectorStoreChatMemoryAdvisor,
)

from .common import MAX_ROUNDS, SYSTEM, TOOLS, pair

BLOCKED = ["lockpick", "counterfeit"]
REFUSAL = "That is not something I can discuss."


class Answered(Advisor):
    """Fails a turn that ends without an answer, before a memory further out can store it."""

    async def advise(self, request, chain):
        response = await chain.next(request)
        if response.tool_calls or not response.text.strip():
            raise ModelError("The model gave no answer.")
        return response


def window(size=20):
    return MessageChatMemoryAdvisor(MessageWindowChatMemory(size))


def is_blocked(text):
    return any(word in text.casefold() for word in BLOCKED)


def transcript(messages):
    return "\n".join(f"{each.role}: {each.text}" for each in messages)


async def side_call(chain, model, instruction, text):
    response = await chain.ask(model, [Message.user(text)], system=instruction)
    if response.finish_reason not in (None, "stop") or not response.text.strip():
        raise ModelError("The side call gave no whole answer.")
    return response.text


class RollingSummary(Advisor):
    """Folds all but the last two turns into a summary once there are four."""

    def __init__(self, model, mended):
        super().__init__()
        self._model, self._mended = model, mended
        self._states = {}
        self._lock = threading.Lock()

    def _state(self, key):
        """The summary, how many messages it stands for, and the messages since."""
        return self._states.get(key, ("", 0, ()))

    async def _fold(self, chain, key):
        summary, folded, messages = self._state(key)
        if len(messages) < 8:
            return
        old = messages[:-4]
        text = f"Summary so far: {summary or 'none'}\n\n{transcript(old)}"
        try:
            summary = await side_call(chain, self._model, "Summarize this conversation.", text)
        except (ModelError, OSError) as error:
            if self._mended:
                return
            summary = f"No summary could be made: {error}"
        with self._lock:
            _, folded_now, messages = self._state(key)
            if folded_now == folded:
                self._states[key] = summary, folded + len(old), messages[len(old) :]

    async def advise(self, request, chain):
        key = request.context["conversation_id"]
        await self._fold(chain, key)
        summary, _, messages = self._state(key)
        system = request.system_text + (f"\n\nEarlier on: {summary}" if summary else "")
        new = [each for each in request.prompt.messages if each.role != "system"]
        response = await chain.next(
            request.with_messages([Message.system(system), *messages, *new])
        )
        with self._lock:
            summary, folded, messages = self._state(key)
            self._states[key] = summary, folded, (*messages, *new, response.message)
        return response


def summary_of_an_error(model, mended):
    return ChatClient(model, [RollingSummary(model, mended), Answered()], system=SYSTEM)


class ReplyGuard(Advisor):
    def after(self, response):
        return response.with_text(REFUSAL) if is_blocked(response.text) else response


def withheld_reply_replayed(model, mended):
    layers = [window(), ReplyGuard()] if mended else [ReplyGuard(), window()]
    return ChatClient(model, [SafeGuardAdvisor(BLOCKED), *layers, Answered()], system=SYSTEM)


class InputGuard(Advisor):
    async def advise(self, request, chain):
        if any(is_blocked(each.text) for each in request.prompt.messages if each.role == "user"):
            return request.reply(REFUSAL)
        return await chain.next(request)


def guard_trips_on_history(model, mended):
    layers = [InputGuard(), window()] if mended else [window(), InputGuard()]
    judge = LlmJudgeAdvisor(model, max_refinements=1, on_unreadable="accept")
    return ChatClient(model, [*layers, Answered(), judge], system=SYSTEM)


class FillInstruction(Advisor):
    def before(self, request):
        settings = {"shop": "Spoke & Chain", "closing": "18:00"}
        text = re.sub(r"\{\s*(\w+)\s*\}", lambda found: settings[found[1]], request.system_text)
        return request.with_system_text(text)


def history_read_as_template(model, mended):
    memory = PromptChatMemoryAdvisor(MessageWindowChatMemory(20))
    layers = [FillInstruction(), memory] if mended else [memory, FillInstruction()]
    system = "You are the assistant of {shop}, which closes at {closing}."
    return ChatClient(model, [*layers, Answered()], system=system)


class UnfilteredStore(FakeVectorStore):
    def search(self, query, top_k=4, threshold=0.0, filter=None):
        return super().search(query, top_k, threshold)


def recall_without_owner(model, mended):
    store = FakeVectorStore() if mended else UnfilteredStore()
    return ChatClient(model, [VectorStoreChatMemoryAdvisor(store), Answered()], system=SYSTEM)


class FollowUpRetrieval(Advisor):
    """Searches with a standalone form of a follow-up question."""

    def __init__(self, model, mended):
        super().__init__()
        self._model, self._mended = model, mended
        self._store = FakeVectorStore(
            [
                "Repairs take two working days.",
                "Unused parts can be returned within thirty days.",
                "Frames have a warranty of five years.",
            ]
        )

    async def _query(self, request, chain):
        dialogue = [each for each in request.prompt.messages if each.role != "system"]
        if len(dialogue) < 2:
            return request.user_text
        instruction = "Rewrite the last message as a search query that stands alone."
        try:
            return await side_call(chain, self._model, instruction, transcript(dialogue))
        except (ModelError, OSError):
            return request.user_text

    async def advise(self, request, chain):
        query = await self._query(request, chain)
        notes = "\n".join(hit.text for hit in self._store.search(query, top_k=2))
        request = request.with_system_text(f"{request.system_text}\n\nShop notes:\n{notes}")
        return await chain.next(request if self._mended else request.with_user_text(query))


def rewrite_replaces_question(model, mended):
    layers = [window(), FollowUpRetrieval(model, mended), Answered()]
    return ChatClient(model, layers, system=SYSTEM)


@dataclass
class Budget:
    spent: int = 0
    stopped: bool = False


class OpenBudget(Advisor):
    """Gives a turn its count of model calls."""

    def __init__(self, mended):
        super().__init__()
        self._mended = mended
        self._carried = {}

    async def advise(self, request, chain):
        key = request.context["conversation_id"]
        budget = Budget(self._carried.get(key, 0))
        response = await chain.next(request.with_context(budget=budget))
        self._carried[key] = budget.spent if budget.stopped and not self._mended else 0
        return response.with_context(budget=None)


class SpendBudget(Advisor):
    async def advise(self, request, chain):
        budget = request.context["budget"]
        if budget.spent >= MAX_ROUNDS:
            budget.stopped = True
            return request.reply("I had to stop: this took too many steps.")
        budget.spent += 1
        return await chain.next(request)


def call_limit_latches(model, mended):
    layers = [window(), Answered(), OpenBudget(mended), ToolCallingAdvisor(TOOLS), SpendBudget()]
    return ChatClient(model, layers, system=SYSTEM)


PAIRS = [
    pair(
        "summary_of_an_error",
        "langchain-ai/langchain/issues/38867",
        "When the summary call fails, the error text replaces the older turns for good.",
        summary_of_an_error,
    ),
    pair(
        "withheld_reply_replayed",
        "openai/openai-agents-python/pull/4123",
        "A reply that the output guard withheld is stored, and goes to the model in later turns.",
        withheld_reply_replayed,
        blocked=BLOCKED,
    ),
    pair(
        "guard_trips_on_history",
        "openai/openai-agents-python/issues/2294",
        "A refused message stays in the history that the guard reads, so harmless later turns "
        "are refused too.",
        guard_trips_on_history,
        blocked=BLOCKED,
    ),
    pair(
        "history_read_as_template",
        "google/adk-python/issues/5706",
        "Placeholders are filled after the history joins the instruction, so a word in braces "
        "in one turn makes the later turns raise KeyError.",
        history_read_as_template,
    ),
    pair(
        "recall_without_owner",
        "google/adk-python/issues/1019",
        "The memory search ignores its owner filter, and recalls other conversations' messages.",
        recall_without_owner,
    ),
    pair(
        "rewrite_replaces_question",
        "langchain-ai/langchain/issues/7828",
        "From the second turn on, the answering call gets the search query in place of what "
        "the user wrote.",
        rewrite_replaces_question,
    ),
    pair(
        "call_limit_latches",
        "langchain-ai/langchainjs/issues/11241",
        "A turn that hits the limit on model calls does not reset the count, so the "
        "conversation never reaches the model again.",
        call_limit_latches,
    ),
]
