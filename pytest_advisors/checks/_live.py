"""Checks that chunks reach the caller while the model is still writing."""

from typing import Unpack

from pytest_advisors.checks._mode_caller import require_client
from pytest_advisors.client import CallArguments, ChatClient
from pytest_advisors.engine._model import ChatModel
from pytest_advisors.tracing._evidence import collecting_evidence, raise_if_swallowed
from pytest_advisors.tracing._listeners import observing
from pytest_advisors.tracing._span import Span, either_of, walk
from pytest_advisors.tracing._trace import Trace
from pytest_advisors.values._call_arguments import Input
from pytest_advisors.values._requests import Response

__tracebackhide__ = True


def assert_streams_live(
    client: ChatClient, text_or_messages: Input, **arguments: Unpack[CallArguments]
) -> Response:
    """Streams one request, and fails, naming the advisor, if its answer was held back.

    Args:
        client: The ChatClient to check.
        text_or_messages: What the user says.
        **arguments: Those of `ChatClient.stream`.
    """
    require_client(client, "assert_streams_live")
    traces: list[Trace] = []
    heard_live: set[Span] = set()
    with (
        collecting_evidence() as evidence,
        observing(traces.append),
        client.stream(text_or_messages, **arguments) as stream,
    ):
        for chunk in stream:
            if chunk.text or not chunk.reasoning:
                heard_live.update(call for call in _model_calls(traces[0]) if call.ended is None)
    raise_if_swallowed(evidence)
    trace = stream.response.trace
    calls = _model_calls(trace)
    only_calls = isinstance(client, ChatClient) and type(client.model).stream is ChatModel.stream
    if calls and calls[-1] in heard_live and not only_calls:
        return stream.response
    holders = [span.name for span in walk(trace.root, side_calls=False) if span.held]
    if holders:
        cause = (
            f"{' and '.join(dict.fromkeys(holders))} held the chunks until the model had finished. "
            "An `after` hook that only observes can set buffered = False; one that rewrites can "
            "use chain.next(request, on_chunk=...)."
        )
    elif calls and only_calls:
        cause = f"{client.model.name} has no `stream` method, so it waits for all of `call`."
    elif calls and calls[-1].output and calls[-1].output.text:
        takers = (span for span in walk(trace.root, side_calls=False) if span.took_chunks)
        cause = f"{either_of(takers) or 'the chain'} passed on no text in time."
    elif calls:
        cause = "the model's last reply had no text."
    else:
        cause = f"{trace.order[-1]} answered without the model."
    raise AssertionError(f"The answer did not stream live: {cause}\n\n{trace}")


def _model_calls(trace: Trace) -> list[Span]:
    return [span for span in walk(trace.root, side_calls=False) if span.kind == "model"]
