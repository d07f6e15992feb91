from collections.abc import Iterable

from pytest_advisors.engine._advisor import Advisor
from pytest_advisors.engine._chain import Chain
from pytest_advisors.values._requests import Request, Response
from pytest_advisors.values._words import WordList

__tracebackhide__ = True

REFUSAL = "I can't help with that request."


class SafeGuardAdvisor(Advisor):
    """Refuses, without calling the model, if the caller's user messages hold one of the words.

    History, documents and feedback that other advisors add never block a turn.

    Args:
        words: Words or phrases, or an open file with one on each line. Letter case, invisible
            characters, line breaks and doubled spaces make no difference.
        refusal: The answer to a refused message.
        order: Its place in the chain. Lower is further out.
        name: What traces call it.
    """

    role = "guard"

    def __init__(
        self,
        words: Iterable[str],
        refusal: str = REFUSAL,
        *,
        order: int | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(order=order, name=name)
        self._words = WordList(words)
        self.refusal = refusal

    async def advise(self, request: Request, chain: Chain) -> Response:
        """Refuses the `request` if it is blocked, and otherwise passes it down the `chain`."""
        if self._words.in_user_text(chain.original.prompt.messages):
            return request.reply(self.refusal)
        return await chain.next(request)
