from pytest_advisors.advisors._paused_run import RESUMED, PausedRun
from pytest_advisors.engine._advisor import Advisor
from pytest_advisors.engine._chain import Chain
from pytest_advisors.tools._round import Round
from pytest_advisors.values._errors import ToolLoopLimit, require_at_least
from pytest_advisors.values._messages import Message
from pytest_advisors.values._requests import Request, Response, conversation_of, next_round
from pytest_advisors.values._tool import Tools, kept_tools
from pytest_advisors.values._transcript import brief

__tracebackhide__ = True


class ToolCallingAdvisor(Advisor):
    """Runs the tools that the model asks for, its own and the request's, until an answer.

    It stops early, with a `paused` response, at a call that needs approval or has no function.

    Args:
        tools: Functions to offer, besides the request's.
        max_rounds: How many model calls it makes before it raises ToolLoopLimit.
        parallel: Runs the calls of one reply at once, not in turn.
        events: Adds a chunk to a stream as each call starts, and another with its result.
        order: Its place in the chain. Lower is further out.
        name: What traces call it.
    """

    role = "tools"

    def __init__(
        self,
        tools: Tools = (),
        max_rounds: int = 25,
        *,
        parallel: bool = False,
        events: bool = False,
        order: int | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(order=order, name=name)
        require_at_least(1, max_rounds=max_rounds)
        self.tools = kept_tools(tools)
        self.max_rounds = max_rounds
        self._parallel, self._events = parallel, events

    async def advise(self, request: Request, chain: Chain) -> Response:
        """Sends the `request` down the `chain`, and again with each round's tool results."""
        request = request.with_tools((*request.prompt.tools, *self.tools))
        resumed: PausedRun | None = request.context.get(RESUMED)
        asked = request.prompt.messages
        rounds: list[Message] = []
        for rounds_left in reversed(range(self.max_rounds + bool(resumed))):
            if resumed:
                resumed._require_tools(request)
                request = request.without_context(RESUMED)
                *rounds, waited = resumed._rounds
                response = Response(message=waited, context=request.context)
                settled, approved, resumed = resumed._settled, resumed._approved, None
            else:
                response = await chain.next(request)
                settled, approved = {}, frozenset()
            if not response.tool_calls or response.paused:
                return response
            rounds.append(response.message)
            calls = Round(chain, request, response, settled, approved)
            if waiting := await calls.waiting():
                paused = PausedRun(
                    chain.original.prompt.messages,
                    conversation_of(chain.original),
                    tuple(rounds),
                    waiting,
                    calls.settled,
                    approved,
                )
                return response._with(paused=paused)
            if not rounds_left and not calls.is_direct:
                break  # No model call would read the results, so spare their side effects.
            request = next_round(request, response)
            results = await calls.results(self._parallel, self._events)
            if calls.is_direct and not any(result.is_error for result in results):
                text = "\n".join(result.text for result in results)
                return request.reply(text)._with(finish_reason="stop")
            rounds += results
            request = request.with_messages([*asked, *rounds])
        raise ToolLoopLimit(
            f"{self.name} got no answer in {self.max_rounds} model calls; the last asked for "
            f"{brief(response.message)}. Raise max_rounds if the task needs more."
        )
