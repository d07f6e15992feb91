"""The tool calls of one reply: which may run, which wait for the caller, and running them."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextvars import copy_context

from pytest_advisors.engine._chain import Chain
from pytest_advisors.engine._stepping import finish
from pytest_advisors.tools._execution import checked_arguments, is_async, run_tool
from pytest_advisors.tracing._span import Span, step
from pytest_advisors.values._chunks import Chunk
from pytest_advisors.values._errors import ToolError
from pytest_advisors.values._messages import Message
from pytest_advisors.values._parts import ToolCall
from pytest_advisors.values._requests import Request, Response
from pytest_advisors.values._tool import Tool, ToolContext

__tracebackhide__ = True

# The finish reasons of a reply that was stopped part-way, and what the model is told of each.
_CUT_OFF = {
    "length": "at the output limit",
    "content_filter": "by a content filter",
    "refusal": "by a refusal",
}


class Round:
    """`settled` has the results of calls that must not run, and `approved` the ids that may."""

    def __init__(
        self,
        chain: Chain,
        request: Request,
        response: Response,
        settled: Mapping[str, Message],
        approved: Collection[str],
    ) -> None:
        self._chain = chain
        self._calls = response.tool_calls
        self._context = ToolContext(response.context)
        # An inner advisor may have changed the tools. Only those that were offered can run.
        self._tools = {tool.name: tool for tool in (response.request or request).prompt.tools}
        self._approved = approved
        self.settled = {**self._refusals(response.finish_reason), **settled}

    def _refusals(self, finish_reason: str | None) -> dict[str, Message]:
        available = ", ".join(self._tools) or "none"
        texts = {
            call.id: f"Unknown tool {call.name!r}. Available: {available}."
            for call in self._calls
            if call.name not in self._tools
        }
        # Only the last call can be cut, and what is left of it may look whole.
        if cut := _CUT_OFF.get(finish_reason or ""):
            last = self._calls[-1]
            texts[last.id] = f"The call to {last.name} was cut off {cut}, so it did not run."
        return {key: Message.tool(key, text, is_error=True) for key, text in texts.items()}

    @property
    def is_direct(self) -> bool:
        """Whether the results, if none fails, are the answer."""
        return not any(each.is_error for each in self.settled.values()) and all(
            call.name in self._tools and self._tools[call.name].return_direct
            for call in self._calls
        )

    async def waiting(self) -> tuple[ToolCall, ...]:
        """The calls that the caller must approve or answer first."""
        open_calls = [call for call in self._calls if call.id not in self.settled]
        return tuple([call for call in open_calls if await self._waits(call)])

    async def _waits(self, call: ToolCall) -> bool:
        tool = self._tools[call.name]
        if tool.function is None:
            return True
        if not tool.needs_approval or call.id in self._approved:
            return False
        try:
            arguments = checked_arguments(tool, call, self._context)
        except ToolError:
            return False  # It cannot run, so nobody need be asked.
        rule = tool.needs_approval
        return not callable(rule) or bool(await self._chain.run(rule, arguments))

    async def results(self, parallel: bool, events: bool) -> list[Message]:
        """Runs the calls. The results are in the calls' order, whichever finished first."""

        async def report(chunk: Chunk) -> None:
            if events:
                await self._chain.emit(chunk)

        if parallel and len(self._calls) > 1:
            for call in self._calls:
                await report(Chunk(tool_started=call))
            spans = [step("tool", call.name, call) for call in self._calls]
            return await (self._as_tasks if is_async(self._chain) else self._on_threads)(
                spans, lambda result: report(Chunk(tool_result=result))
            )
        results = []
        for call in self._calls:
            await report(Chunk(tool_started=call))
            results.append(await self._run(step("tool", call.name, call)))
            await report(Chunk(tool_result=results[-1]))
        return results

    async def _run(self, span: Span) -> Message:
        call: ToolCall = span.input
        tool: Tool | Message = self.settled.get(call.id) or self._tools[call.name]
        return await run_tool(self._chain, span, tool, self._context)

    async def _as_tasks(
        self, spans: list[Span], report: Callable[[Message], Awaitable[None]]
    ) -> list[Message]:
        tasks = [asyncio.create_task(self._run(span)) for span in spans]
        try:
            for task in asyncio.as_completed(tasks):
                await report(await task)
        except BaseException:
            for each in tasks:
                each.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            raise
        return [task.result() for task in tasks]

    async def _on_threads(
        self, spans: list[Span], report: Callable[[Message], Awaitable[None]]
    ) -> list[Message]:
        with ThreadPoolExecutor(len(spans), "pytest-advisors-tool") as pool:
            futures = [pool.submit(copy_context().run, finish, self._run(span)) for span in spans]
            for future in as_completed(futures):
                await report(future.result())
        return [future.result() for future in futures]
