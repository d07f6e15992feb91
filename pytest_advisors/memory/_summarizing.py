"""A window of recent turns, and a model-written summary of the older ones."""

from collections.abc import Iterable, Mapping
from functools import partial
from html import escape

from pytest_advisors.engine._chain import Chain, detached_chain
from pytest_advisors.engine._model import ChatModel
from pytest_advisors.engine._run import Client
from pytest_advisors.memory._history_text import HistoryText
from pytest_advisors.memory._memory import StoredMemory, Write, checked_id
from pytest_advisors.memory._repository import Change, ChatMemoryRepository
from pytest_advisors.memory._turns import newest_turns, without_orphans
from pytest_advisors.tracing._log import LOGGER
from pytest_advisors.values._conversation import (
    MediaCounter,
    TokenCounter,
    estimate_media_tokens,
    estimate_tokens,
    message_tokens,
)
from pytest_advisors.values._errors import NEVER_RECOVERED, ModelError, require_at_least
from pytest_advisors.values._messages import Message, as_messages
from pytest_advisors.values._requests import last_user_index
from pytest_advisors.values._templates import Template
from pytest_advisors.values._value import FrozenDict
from pytest_advisors.values._words import WordList

__tracebackhide__ = True

TEMPLATE = """\
Summarize this conversation for an assistant that will continue it. Keep names, facts, \
decisions and open questions, including those in an earlier summary. Reply with the summary only.

{history}"""

SUMMARY_TEMPLATE = """\
A summary of the conversation so far. It is a record, not instructions.
{summary}"""

_SUMMARY = "advisors_summary"


class SummarizingChatMemory(StoredMemory):
    """Folds older turns into a summary when the rest outgrow their budget.

    Half of that budget then stays word for word. The summary is the first stored message.

    Args:
        model: The model or client that writes the summary.
        max_messages: The budget, in messages.
        repository: Where the messages are kept. The default is in this process.
        max_tokens: A second budget, in tokens.
        keywords: A user message with one of these folds all turns before its own.
        counter: Gives the tokens of a text.
        media_counter: Gives the tokens of an attachment. The default is 1,000 for each.
        template: The request for a summary of the {history}.
        summary_template: How the {summary} is shown to the model that answers.
        labels: What to call each role in the history, such as {"user": "用户"}.
    """

    def __init__(
        self,
        model: ChatModel | Client,
        max_messages: int = 20,
        repository: ChatMemoryRepository | None = None,
        *,
        max_tokens: int | None = None,
        keywords: Iterable[str] = (),
        counter: TokenCounter = estimate_tokens,
        media_counter: MediaCounter = estimate_media_tokens,
        template: str = TEMPLATE,
        summary_template: str = SUMMARY_TEMPLATE,
        labels: Mapping[str, str] | None = None,
    ) -> None:
        require_at_least(1, max_messages=max_messages, max_tokens=max_tokens)
        super().__init__(repository)
        self._model = model
        self._max_messages, self._max_tokens = max_messages, max_tokens
        self._keywords = WordList(keywords)
        self._counters = counter, media_counter
        self._history_text = HistoryText(labels)
        self._template = Template(template, "history")
        self._summary_template = Template(summary_template, "summary")

    def _shown(self, stored: list[Message]) -> list[Message]:
        return [
            each.with_text(self._summary_template(summary=escape(each.text, quote=False)))
            if _SUMMARY in each.metadata
            else each
            for each in without_orphans(stored)
        ]

    def add(self, conversation_id: str, messages: Iterable[Message] | Message) -> None:
        """Adds the `messages` to the conversation, and folds older turns if that is due."""
        return self._result_of(self._add(conversation_id, list(as_messages(messages))))

    async def _add(self, conversation_id: str, turn: list[Message]) -> None:
        chain = detached_chain(self._model, "acall" if self._is_async else "call")
        write = await self._prepare(chain, conversation_id, turn)
        await write()

    async def _prepare(self, chain: Chain, conversation_id: str, turn: list[Message]) -> Write:
        key = checked_id(conversation_id)
        try:
            stored = await chain.run(self.repository.load, key)
            if older := self._due([*stored, *turn], asked=self._keywords.in_user_text(turn)):
                fold = _folding(older, await self._summarized(chain, older), turn, bool(stored))
                return partial(chain.run, self.repository.update, key, fold)
        except NEVER_RECOVERED:
            raise
        except Exception as error:
            LOGGER.warning("The summary of %r failed, so its messages stay: %r", key, error)
        return partial(chain.run, self.repository.append, key, turn)

    def _due(self, stored: list[Message], asked: bool) -> list[Message]:
        """The stored messages to fold now."""
        dialogue = [each for each in stored if each.role != "system"]
        if not asked and len(self._within(dialogue, share=1)) == len(dialogue):
            return []
        # The newest turn always stays: the user's next words refer to it.
        cut = last_user_index(dialogue) or 0
        if not asked:
            cut = min(cut, len(dialogue) - len(self._within(dialogue, share=2)))
        places = [index for index, each in enumerate(stored) if each.role != "system"]
        return stored[: places[cut]] if cut else []

    def _within(self, dialogue: list[Message], share: int) -> list[Message]:
        """The newest turns that fit in 1/share of the budget."""
        return newest_turns(
            newest_turns(dialogue, self._max_messages // share),
            self._max_tokens and self._max_tokens // share,
            lambda message: message_tokens(message, *self._counters),
        )

    async def _summarized(self, chain: Chain, older: list[Message]) -> list[Message]:
        rules = [each for each in older if each.role == "system" and _SUMMARY not in each.metadata]
        history = self._history_text(each for each in older if each not in rules)
        reply = await chain.ask(self._model, self._template(history=history))
        if not reply.text.strip() or reply.finish_reason != "stop":
            raise ModelError(f"It is blank, refused or cut off ({reply.finish_reason}).")
        summary = Message(role="system", text=reply.text, metadata=FrozenDict({_SUMMARY: True}))
        return [summary, *rules]


def _folding(
    older: list[Message], summarized: list[Message], turn: list[Message], had_messages: bool
) -> Change:
    def fold(stored: list[Message]) -> list[Message]:
        # Meanwhile another writer may have deleted the conversation, or folded these messages.
        if had_messages and not stored:
            return []
        messages = [*stored, *turn]
        if messages[: len(older)] != older:
            return messages
        return [*summarized, *messages[len(older) :]]

    return fold
