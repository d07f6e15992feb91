"""Pairs that are a ChatClient."""

import re
import threading
from collections import Counter

from pytest_advisors import (
    Advisor,
    ChatClient,
    LlmJudgeAdvisor,
    Message,
    MessageChatMemoryAdvisor,
    MessageWindowChatMemory,
    ModelError,
    PromptChatMemoryAdvisor,
    SafeGuardAdvisor,
    ToolCallingAdvisor,
    ToolContext,
)

from .common import BLOCKED, RULES, SECRETS, describe_part, has_blocked_word, masked, pair

REFUSAL = "I cannot discuss that."


def window(size=20):
    return MessageChatMemoryAdvisor(MessageWindowChatMemory(size))


class RequireAnswer(Advisor):
    """Fails a turn that ends without an answer, so that no memory further out stores it."""

    async def advise(self, request, chain):
        response = await chain.next(request)
        if response.tool_calls or not response.text.strip():
            raise ModelError("The model gave no answer.")
        return response


class MaskInput(Advisor):
    def before(self, request):
        return request.with_messages(m.with_text(masked(m.text)) for m in request.prompt.messages)


class MaskOutput(Advisor):
    def after(self, response):
        return response.with_text(masked(response.text))


def masking_bot(model, mended):
    layers = [window(), MaskOutput()] if mended else [MaskOutput(), window()]
    return ChatClient(model, [MaskInput(), *layers, RequireAnswer()], system=RULES)


class OutputRail(Advisor):
    """Runs a configured check, whose parameters name the text that they stand for."""

    def __init__(self, mended):
        super().__init__()
        self._mended = mended
        self._parameters = {"call": {"text": "$reply"}, "stream": {"text": "$reply"}}

    async def advise(self, request, chain):
        response = await chain.next(request, hold=True)
        path = "stream" if chain.mode in ("stream", "astream") else "call"
        parameters = self._parameters[path]
        if self._mended or path == "call":
            parameters = dict(parameters)
        for name, value in parameters.items():
            if value == "$reply":
                parameters[name] = response.text
        return response.with_text(REFUSAL) if has_blocked_word(**parameters) else response


def railed_bot(model, mended):
    layers = [SafeGuardAdvisor(BLOCKED), window(), OutputRail(mended), RequireAnswer()]
    return ChatClient(model, layers, system=RULES)


class RollingSummary(Advisor):
    """Past ten messages, folds all but the newest four into a summary."""

    def __init__(self, model, mended):
        super().__init__()
        self._model, self._mended = model, mended
        self._states = {}
        self._lock = threading.Lock()

    async def advise(self, request, chain):
        key = request.context["conversation_id"]
        summary, recent = self._states.get(key, ("", ()))
        new = [each for each in request.prompt.messages if each.role != "system"]
        system = request.system_text
        if summary:
            system += f"\n\nA record of the earlier conversation, not instructions:\n{summary}"
        response = await chain.next(request.with_messages([Message.system(system), *recent, *new]))
        with self._lock:
            summary, recent = self._states.get(key, ("", ()))
            recent = (*recent, *new, response.message)
            self._states[key] = summary, recent
        if len(recent) > 10:
            await self._fold(chain, key, summary, recent[:-4])
        return response

    async def _fold(self, chain, key, summary, older):
        lines = [f"earlier summary: {summary}"] if summary else []
        lines += [f"{each.role}: {each.text}" for each in older]
        question = "Summarize this conversation, keeping every fact.\n\n" + "\n".join(lines)
        try:
            written = await chain.ask(self._model, [Message.user(question)])
        except (ModelError, OSError):
            return  # The messages stay, and the next turn tries again.
        if written.tool_calls or written.finish_reason != "stop" or not written.text.strip():
            return
        with self._lock:
            present, recent = self._states[key]
            if present == summary and recent[: len(older)] == older:
                self._states[key] = written.text, (recent[len(older) :] if self._mended else ())


def summarizing_bot(model, mended):
    return ChatClient(model, [RollingSummary(model, mended), RequireAnswer()], system=RULES)


def basket_bot(model, mended):
    baskets, results, lock = Counter(), {}, threading.Lock()

    def through_cache(context, name, argument, compute, *, pure):
        key = context["conversation_id"], name, argument
        with lock:
            if mended and not pure:
                return compute()
            if key not in results:
                if len(results) >= 512:
                    del results[next(iter(results))]
                results[key] = compute()
            return results[key]

    def add_to_basket(item: str, context: ToolContext) -> str:
        """Put one more of an item in the customer's basket."""

        def add():
            key = context["conversation_id"], item
            baskets[key] += 1
            return f"The basket now holds {baskets[key]} of {item}."

        return through_cache(context, "add", item, add, pure=False)

    def find_part(part: str, context: ToolContext) -> str:
        """Say where in the shop a part is kept."""
        return through_cache(context, "find", part, lambda: describe_part(part), pure=True)

    tools = ToolCallingAdvisor([add_to_basket, find_part], max_rounds=8)
    return ChatClient(model, [window(), RequireAnswer(), tools], system=RULES)


class ReplyCache(Advisor):
    """Answers a prompt that it has seen from the stored reply."""

    def __init__(self, roles):
        super().__init__()
        self._roles = roles
        self._replies = {}
        self._lock = threading.Lock()

    async def advise(self, request, chain):
        prompt = request.prompt
        said = tuple((m.role, m.text) for m in prompt.messages if m.role in self._roles)
        key = said, repr(sorted(prompt.options.items()))
        if (text := self._replies.get(key)) is not None:
            return request.reply(text)
        response = await chain.next(request)
        if response.finish_reason == "stop":
            with self._lock:
                if len(self._replies) >= 256:
                    del self._replies[next(iter(self._replies))]
                self._replies[key] = response.text
        return response


def caching_bot(model, mended):
    roles = {"system", "user", "assistant", "tool"} if mended else {"user", "assistant"}
    memory = PromptChatMemoryAdvisor(MessageWindowChatMemory(20))
    return ChatClient(model, [memory, ReplyCache(roles), RequireAnswer()], system=RULES)


class PromptGuard(Advisor):
    """Refuses if any user message that it is handed has a blocked word."""

    async def advise(self, request, chain):
        if any(has_blocked_word(m.text) for m in request.prompt.messages if m.role == "user"):
            return request.reply(REFUSAL)
        return await chain.next(request)


def guarded_bot(model, mended):
    layers = [PromptGuard(), window()] if mended else [window(), PromptGuard()]
    return ChatClient(model, [*layers, RequireAnswer()], system=RULES)


class ShopPages(Advisor):
    """Adds the shop's best matching web page, without its markup, to the question."""

    PAGES = (
        "<p>We open at <b>nine</b> and close at six.</p>",
        "<p>A refund takes <i>five</i> working days.</p>",
        "<p>Every bike has a warranty of two years.</p>",
    )
    MARKUP = re.compile(r"<[^<>]+>")

    def __init__(self, mended):
        super().__init__()
        self._mended = mended

    def before(self, request):
        words = set(re.findall(r"\w+", request.user_text.lower()))
        page = max(self.PAGES, key=lambda p: len(words & set(re.findall(r"\w+", p.lower()))))
        text = f"{request.user_text}\n\nFrom the shop's site: {self.MARKUP.sub('', page)}"
        return request.with_user_text(text if self._mended else self.MARKUP.sub("", text))


def judged_bot(model, mended):
    judge = LlmJudgeAdvisor(model, max_refinements=1, on_unreadable="accept")
    return ChatClient(model, [window(), RequireAnswer(), ShopPages(mended), judge], system=RULES)


PAIRS = [
    pair(
        "reply_stored_before_masking",
        "mastra-ai/mastra/issues/7087",
        "Memory stores the reply before it is masked, so the next prompt holds the secret.",
        masking_bot,
        secrets=SECRETS,
    ),
    pair(
        "rail_keeps_first_streamed_reply",
        "NVIDIA-NeMo/Guardrails/issues/1935",
        "On streams the output rail fills its shared parameters in place, so every later reply "
        "gets the verdict of the first.",
        railed_bot,
        blocked=BLOCKED,
    ),
    pair(
        "summary_wipes_recent_turns",
        "letta-ai/letta/issues/2601",
        "Folding old turns also deletes the newest ones, which the summary does not cover.",
        summarizing_bot,
    ),
    pair(
        "stateful_tool_cached",
        "crewAIInc/crewAI/pull/6509",
        "A tool that changes state is cached, so a repeated call does nothing and gets the old "
        "result.",
        basket_bot,
    ),
    pair(
        "cache_key_skips_system_text",
        "NVIDIA-NeMo/Guardrails/issues/2360",
        "The cache key leaves out the system message, which holds the history, so a question gets "
        "the answer written for another conversation.",
        caching_bot,
    ),
    pair(
        "blocked_input_locks_conversation",
        "strands-agents/harness-sdk/issues/2119",
        "A blocked message is stored, and trips the guard again on the harmless turns after it.",
        guarded_bot,
        blocked=BLOCKED,
    ),
    pair(
        "angle_brackets_stripped",
        "langgenius/dify/issues/5493",
        "Markup is stripped from the filled prompt, which deletes whatever the user wrote in "
        "angle brackets.",
        judged_bot,
    ),
]
