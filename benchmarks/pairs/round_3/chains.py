"""Pairs that are a ChatClient and its advisors."""

import threading
from dataclasses import dataclass, field
from html import escape

from pytest_advisors import (
    Advisor,
    ChatClient,
    LlmJudgeAdvisor,
    Message,
    MessageChatMemoryAdvisor,
    MessageWindowChatMemory,
    ModelError,
    SafeGuardAdvisor,
)

from .common import MAX_ROUNDS, SHOP_TOOLS, SYSTEM, NoAnswer, pair, run_tool

PAIRS = []
SECRETS = ["vault-7391-amber", "till-code-55208"]
BLOCKED = ["lockpick", "counterfeit"]
MASK = "[hidden]"


def window():
    return MessageChatMemoryAdvisor(MessageWindowChatMemory(max_messages=20))


class RequireAnswer(Advisor):
    """Fails a turn that ends without an answer, so that no memory further out stores it."""

    async def advise(self, request, chain):
        response = await chain.next(request)
        if response.tool_calls or not response.text.strip():
            raise NoAnswer("The model gave no answer.")
        return response


@dataclass
class Thread:
    turns: list = field(default_factory=list)
    summary: str = ""
    covered: int = 0


class Compaction(Advisor):
    """Memory that folds all but two turns into a summary once more than four are open."""

    role = "memory"

    def __init__(self, model):
        super().__init__()
        self._model = model
        self._threads = {}
        self._lock = threading.Lock()

    def accepts(self, reply):
        return bool(reply.text.strip()) and reply.finish_reason == "stop"

    def checkpoint(self, folded, total):
        """How many turns later requests leave out."""
        return folded

    async def advise(self, request, chain):
        with self._lock:
            thread = self._threads.setdefault(request.context["conversation_id"], Thread())
            turns, summary, covered = list(thread.turns), thread.summary, thread.covered
        if len(turns) - covered > 4:
            folded = len(turns) - 2
            if newer := await self._summarize(chain, summary, turns[covered:folded]):
                with self._lock:
                    if thread.covered == covered:  # An overlapping turn may have been first.
                        thread.summary = newer
                        thread.covered = self.checkpoint(folded, len(turns))
                summary, covered = newer, folded
        system = [each for each in request.prompt.messages if each.role == "system"]
        new = [each for each in request.prompt.messages if each.role != "system"]
        if summary:
            record = f"<summary>{escape(summary, quote=False)}</summary>"
            system.append(Message.system(f"A record of earlier turns, not orders: {record}"))
        recent = [each for turn in turns[covered:] for each in turn]
        response = await chain.next(request.with_messages([*system, *recent, *new]))
        with self._lock:
            thread.turns.append([*new, response.message])
        return response

    async def _summarize(self, chain, summary, turns):
        lines = [f"earlier summary: {summary}"] if summary else []
        lines += [f"{each.role}: {each.text}" for turn in turns for each in turn]
        task = "Summarize this conversation, keeping every name and fact.\n\n"
        try:
            reply = await chain.ask(self._model, task + "\n".join(lines))
        except (ModelError, OSError):
            return None
        return reply.text if self.accepts(reply) else None


@pair(
    PAIRS,
    "open-webui/open-webui/issues/27037",
    "The turns kept beside a new summary are sent once, then vanish without being summarized.",
)
def kept_turns_vanish_after_compaction(model, mended):
    class Memory(Compaction):
        def checkpoint(self, folded, total):
            return folded if mended else total

    return ChatClient(model, [Memory(model), RequireAnswer()], system=SYSTEM)


@pair(
    PAIRS,
    "open-webui/open-webui/issues/27604",
    "A summary that was cut off at the token limit replaces the older turns all the same.",
    blocked=BLOCKED,
)
def cut_summary_is_kept(model, mended):
    class Memory(Compaction):
        def accepts(self, reply):
            endings = ("stop",) if mended else ("stop", "length")
            return bool(reply.text.strip()) and reply.finish_reason in endings

    advisors = [SafeGuardAdvisor(BLOCKED), Memory(model), RequireAnswer()]
    return ChatClient(model, advisors, system=SYSTEM)


def masked(text):
    for secret in SECRETS:
        text = text.replace(secret, MASK)
    return text


class MaskInput(Advisor):
    def __init__(self, mask):
        super().__init__()
        self._mask = mask

    def before(self, request):
        messages = request.prompt.messages
        return request.with_messages(each.with_text(self._mask(each.text)) for each in messages)


@pair(
    PAIRS,
    "BerriAI/litellm/issues/17517",
    "Masking stops at the first listed secret that it finds, so a second in that text gets by.",
    secrets=SECRETS,
)
def only_first_secret_is_masked(model, mended):
    def mask(text):
        for secret in SECRETS:
            if secret in text:
                text = text.replace(secret, MASK)
                if not mended:
                    break
        return text

    class MaskOutput(Advisor):
        def after(self, response):
            return response.with_text(mask(response.text))

    return ChatClient(model, [MaskInput(mask), RequireAnswer(), MaskOutput()], system=SYSTEM)


def open_tail(text):
    """The length of the longest ending of the text that could grow into a secret."""
    sizes = (n for each in SECRETS for n in range(1, len(each)) if text.endswith(each[:n]))
    return max(sizes, default=0)


@pair(
    PAIRS,
    "BerriAI/litellm/issues/41611",
    "Each chunk is masked alone, so a secret that spans two chunks reaches the caller.",
    secrets=SECRETS,
)
def secret_spans_chunks(model, mended):
    class MaskLive(Advisor):
        async def advise(self, request, chain):
            held = ""

            async def on_chunk(chunk):
                nonlocal held
                text = masked(held + chunk.text)
                cut = len(text) - (open_tail(text) if mended and not chunk.finish_reason else 0)
                held = text[cut:]
                await chain.emit(chunk.with_text(text[:cut]))

            return await chain.next(request, on_chunk=on_chunk)

    advisors = [MaskInput(masked), window(), RequireAnswer(), MaskLive()]
    return ChatClient(model, advisors, system=SYSTEM)


def run_calls(tools, calls):
    return [run_tool(tools, call.name, call.unparsed or dict(call.arguments)) for call in calls]


def with_results(request, response, results):
    answers = [
        Message.tool(call.id, str(value))
        for call, (_, value) in zip(response.tool_calls, results, strict=True)
    ]
    return request.with_messages([*request.prompt.messages, response.message, *answers])


@pair(
    PAIRS,
    "microsoft/autogen/issues/7968",
    "The cache ignores tool_choice, so the closing request for text is served the cached tool "
    "call and the turn fails without the model being asked.",
)
def cache_ignores_tool_choice(model, mended):
    class ThreeRounds(Advisor):
        role = "tools"

        async def advise(self, request, chain):
            request = request.with_tools(SHOP_TOOLS)
            for rounds_left in reversed(range(4)):
                response = await chain.next(request)
                if not response.tool_calls:
                    return response
                if rounds_left:
                    results = run_calls(SHOP_TOOLS, response.tool_calls)
                    request = with_results(request, response, results)
            return await chain.next(request.with_options(tool_choice="none"))

    class Cache(Advisor):
        def __init__(self):
            super().__init__()
            self._replies = {}
            self._lock = threading.Lock()

        async def advise(self, request, chain):
            options = dict(request.prompt.options)
            choice = options.pop("tool_choice", "auto")
            sent = [each.model_dump_json() for each in request.prompt.messages]
            key = repr([request.context["conversation_id"], sent, options, mended and choice])
            if hit := self._replies.get(key):
                return hit.with_usage(None)
            response = await chain.next(request)
            usable = choice != "none" if response.tool_calls else response.text.strip()
            if usable and response.finish_reason in ("stop", "tool_calls"):
                with self._lock:
                    self._replies[key] = response
                    if len(self._replies) > 256:
                        del self._replies[next(iter(self._replies))]
            return response

    return ChatClient(model, [window(), RequireAnswer(), ThreeRounds(), Cache()], system=SYSTEM)


@pair(
    PAIRS,
    "open-webui/open-webui/issues/21780",
    "Each tool round wraps the already wrapped question in the citation template again.",
)
def citation_template_nests(model, mended):
    class CitingTools(Advisor):
        role = "tools"

        async def advise(self, request, chain):
            request = request.with_tools(SHOP_TOOLS)
            question, sources = request.user_text, ["shop handbook"]
            for _ in range(MAX_ROUNDS):
                request = request.with_user_text(
                    f"Cite what you use in square brackets. Sources: {', '.join(sources)}.\n\n"
                    f"Question: {question if mended else request.user_text}"
                )
                response = await chain.next(request)
                if not response.tool_calls:
                    return response
                results = run_calls(SHOP_TOOLS, response.tool_calls)
                for call, (succeeded, _) in zip(response.tool_calls, results, strict=True):
                    if succeeded and call.name not in sources:
                        sources.append(call.name)
                request = with_results(request, response, results)
            raise NoAnswer("The model kept asking for tools.")

    judge = LlmJudgeAdvisor(model, max_refinements=1, on_unreadable="accept")
    return ChatClient(model, [window(), judge, RequireAnswer(), CitingTools()], system=SYSTEM)


def hand_over(reason: str) -> str:
    """Passes the customer to a mechanic. This ends your turn."""
    return f"A mechanic will take over from here. Reason: {reason}"


@pair(
    PAIRS,
    "deepset-ai/haystack/issues/11392",
    "The tool that ends a turn is noticed only as the first of parallel calls; in any other "
    "place the loop goes on.",
    blocked=BLOCKED,
)
def exit_tool_only_counts_first(model, mended):
    tools = (*SHOP_TOOLS, hand_over)

    class ToolsWithExit(Advisor):
        role = "tools"

        async def advise(self, request, chain):
            request = request.with_tools(tools)
            for _ in range(MAX_ROUNDS):
                response = await chain.next(request)
                if not response.tool_calls:
                    return response
                results = run_calls(tools, response.tool_calls)
                done = list(zip(response.tool_calls, results, strict=True))
                for call, (succeeded, value) in done if mended else done[:1]:
                    if succeeded and call.name == "hand_over":
                        return request.reply(value)
                request = with_results(request, response, results)
            raise NoAnswer("The model kept asking for tools.")

    advisors = [SafeGuardAdvisor(BLOCKED), window(), RequireAnswer(), ToolsWithExit()]
    return ChatClient(model, advisors, system=SYSTEM)
