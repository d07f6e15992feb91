from pytest_advisors.engine._advisor import Advisor
from pytest_advisors.engine._chain import Chain
from pytest_advisors.tools._execution import CUT_OFF, run_tool
from pytest_advisors.values._errors import ToolLoopLimit, require_at_least
from pytest_advisors.values._requests import Request, Response, next_round
from pytest_advisors.values._tool import ToolContext, Tools, kept_tools
from pytest_advisors.values._transcript import brief

__tracebackhide__ = True


class ToolCallingAdvisor(Advisor):
    """Runs the tools that the model asks for, its own and the request's, until an answer."""

    role = "tools"

    def __init__(
        self,
        tools: Tools = (),
        max_rounds: int = 25,
        *,
        order: int | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(order=order, name=name)
        require_at_least(1, max_rounds=max_rounds)
        self.tools = kept_tools(tools)
        self.max_rounds = max_rounds

    async def advise(self, request: Request, chain: Chain) -> Response:
        request = request.with_tools((*request.prompt.tools, *self.tools))
        for rounds_left in reversed(range(self.max_rounds)):
            response = await chain.next(request)
            calls = response.tool_calls
            # An inner advisor may have changed the tools. Only those that were offered can run.
            tools = {tool.name: tool for tool in (response.request or request).prompt.tools}
            asked = [tools.get(call.name) for call in calls]
            if not calls or any(tool and tool.function is None for tool in asked):
                return response
            # Only the last call can be cut, and what is left of it may look whole.
            cut = CUT_OFF.get(response.finish_reason or "")
            direct = not cut and all(tool and tool.return_direct for tool in asked)
            if not rounds_left and not direct:
                break  # No model call would read the results, so spare their side effects.
            request = next_round(request, response)
            context = ToolContext(request.context)
            results = [
                await run_tool(chain, tools, call, context, cut if call is calls[-1] else None)
                for call in calls
            ]
            if direct and not any(result.is_error for result in results):
                text = "\n".join(result.text for result in results)
                return request.reply(text)._with(finish_reason="stop")
            request = request.with_messages([*request.prompt.messages, response.message, *results])
        raise ToolLoopLimit(
            f"{self.name} got no answer in {self.max_rounds} model calls; the last asked for "
            f"{brief(response.message)}. Raise max_rounds if the task needs more."
        )
