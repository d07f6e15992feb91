"""The innermost step of a chain: the call to the model, in the run's mode."""

from typing import TYPE_CHECKING

from pytest_advisors.engine._model import aclosing, checked_reply, closing
from pytest_advisors.values._chunks import Chunk, Joiner, live_part
from pytest_advisors.values._output import asking_for
from pytest_advisors.values._requests import Prompt, Request, Response, finish_reason_of

if TYPE_CHECKING:
    from pytest_advisors.engine._chain import Chain

__tracebackhide__ = True


async def call_model(request: Request, chain: "Chain") -> Response:
    run, model = chain._run, chain._model
    chain._calls = 1
    if run.output is not None:
        chain._span.input = request = asking_for(run.output, request, run.native_output)
    if run.is_stream:
        response = await _streamed(request.prompt, chain)
    elif run.is_async:
        response = checked_reply(model, await model.acall(request.prompt))
    else:
        response = checked_reply(model, model.call(request.prompt))
    chain._usage = response.usage
    return response._with(
        context=request.context, request=request, finish_reason=finish_reason_of(response)
    )


async def _streamed(prompt: Prompt, chain: "Chain") -> Response:
    model, attempt, joiner = chain._model, chain._outward, Joiner()
    deliver = attempt.receiver and attempt.receiver.deliver
    try:
        if chain._run.is_async:
            async with aclosing(model.astream(prompt)) as async_chunks:
                async for chunk in async_chunks:
                    if (live := joiner.add(chunk)) and deliver:
                        await deliver(live)
        else:
            with closing(model.stream(prompt)) as chunks:
                for chunk in chunks:
                    if (live := joiner.add(chunk)) and deliver:
                        await deliver(live)
    finally:
        response = joiner.response()
        chain._usage, chain._span._streamed = response.usage, response
        if sent := live_part(Chunk(text=response.text, reasoning=response.message.reasoning)):
            attempt.note(sent)
    return response
