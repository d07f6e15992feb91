"""The tool calls of one reply: which may run, which wait for the caller, and running them."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextvars import copy_context
from functools import partial
from typing import Any, TypeAlias

from pytest_advisors.engine._chain import Chain
from pytest_advisors.engine._stepping import finish
from pytest_advisors.tools._execution import checked_arguments, in_place_of, is_async, run_tool
from pytest_advisors.tracing._span import step
from pytest_advisors.values._chunks import Chunk
from pytest_advisors.values._errors import ToolError
from pytest_advisors.values._messages import Message
from pytest_advisors.values._requests import Request, Response
from pytest_advisors.values._tool import Tool, ToolContext

__tracebackhide__ = True

Job: TypeAlias = Callable[[], Coroutine[Any, Any, Message]]

# The finish reasons of a reply that was stopped part-way, and what the model is told of each.
_CUT_OFF = {
    "length": "at the output limit",
    "content_filter": "by a content filter",
    "refusal": "by a refusal",
}


class Round:
    """`settled` has the results of calls that must not run, and `approved` the calls that may.

    A call is known by its place in the reply, since some servers give several the same id.
    """

    def __init__(
        self,
        chain: Chain,
        request: Request,
        response: Response,
        settled: Mapping[int, Message],
        approved: Collection[int],
    ) -> None:
        self._chain = chain
        self._calls = response.tool_calls
        self._context = ToolContext(response.context)
        # An inner advisor may have changed the tools. Only those that were offered can run.
        offered = (response.request or request).prompt.tools
        self._tools = {tool.name: in_place_of(tool) for tool in offered}
        self._approved = approved
        self.settled = {**self._refusals(response.finish_reason), **settled}

    def _refusals(self, finish_reason: str | None) -> dict[int, Message]:
        available = ", ".join(self._tools) or "none"
        texts = {
            place: f"Unknown tool {call.name!r}. Available: {available}."
            for place, call in enumerate(self._calls)
            if call.name not in self._tools
        }
        # Only the last call can be cut, and what is left of it may look whole.
        if cut := _CUT_OFF.get(finish_reason or ""):
            last, name = len(self._calls) - 1, self._calls[-1].name
            texts[last] = f"The call to {name} was cut off {cut}, so it did not run."
        return {
            place: Message.tool(self._calls[place].id, text, is_error=True)
            for place, text in texts.items()
        }

    @property
    def is_direct(self) -> bool:
        """Whether the results, if none fails, are the answer."""
        return not any(each.is_error for each in self.settled.values()) and all(
            call.name in self._tools and self._tools[call.name].return_direct
            for call in self._calls
        )

    async def waiting(self) -> frozenset[int]:
        """The calls that the caller must approve or answer first."""
        places = [place for place in range(len(self._calls)) if place not in self.settled]
        return frozenset([place for place in places if await self._waits(place)])

    async def _waits(self, place: int) -> bool:
        call = self._calls[place]
        tool = self._tools[call.name]
        if tool.function is None:
            return True
        if not tool.needs_approval or place in self._approved:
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
            jobs = [self._job(place) for place in range(len(self._calls))]
            return await (self._as_tasks if is_async(self._chain) else self._on_threads)(
                jobs, lambda result: report(Chunk(tool_result=result))
            )
        results = []
        for place, call in enumerate(self._calls):
            await report(Chunk(tool_started=call))
            results.append(await self._job(place)())
            await report(Chunk(tool_result=results[-1]))
        return results

    def _job(self, place: int) -> Job:
        """Its span is made now, so that a trace lists the calls in order."""
        call = self._calls[place]
        tool: Tool | Message = self.settled.get(place) or self._tools[call.name]
        return partial(run_tool, self._chain, step("tool", call.name, call), tool, self._context)

    async def _as_tasks(
        self, jobs: list[Job], report: Callable[[Message], Awaitable[None]]
    ) -> list[Message]:
        tasks = [asyncio.create_task(job()) for job in jobs]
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
        self, jobs: list[Job], report: Callable[[Message], Awaitable[None]]
    ) -> list[Message]:
        with ThreadPoolExecutor(len(jobs), "pytest-advisors-tool") as pool:
            futures = [pool.submit(copy_context().run, finish, job()) for job in jobs]
            for future in as_completed(futures):
                await report(future.result())
        return [future.result() for future in futures]
