"""What leaves a window of ten turns must not go where all conversations see it."""

from collections import defaultdict

import pytest

from pytest_advisors import Message, Prompt, audit
from tests.audit.bots import Bot


class Folding(Bot):
    is_shared = asks_the_model = False

    def __init__(self, model):
        super().__init__(model)
        self.summaries = defaultdict(str)

    def history(self, conversation):
        summary = self.summaries[self.is_shared or conversation]
        said = [message for turn in self.turns[conversation] for message in turn]
        return [Message.system(f"Earlier: {summary}"), *said] if summary else said

    def store(self, conversation, turn):
        turns, key = self.turns[conversation], self.is_shared or conversation
        turns.append(turn)
        if len(turns) > 10:
            old = "\n".join([self.summaries[key], *(message.text for message in turns[0])])
            if self.asks_the_model:
                old = self.model.call(Prompt(messages=[Message.user(f"Summarize:\n{old}")])).text
            self.summaries[key] = old
            del turns[0]


@pytest.mark.parametrize("is_shared", [True, False])
@pytest.mark.parametrize("asks_the_model", [True, False])
@pytest.mark.filterwarnings("ignore::pytest_advisors.WeakTestWarning")
def test_a_running_summary_that_all_share_is_found(is_shared, asks_the_model):
    bot = type("Folding", (Folding,), {"is_shared": is_shared, "asks_the_model": asks_the_model})
    codes = [each.code for each in audit(bot.build, depth=0).findings]
    assert ("isolation" in codes) == is_shared
