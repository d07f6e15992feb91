"""Sends every run's steps to OpenTelemetry, with no user's text in them."""

from weakref import WeakKeyDictionary

from opentelemetry import context, trace

from pytest_advisors import Span

OPERATIONS = {"model": "chat", "tool": "execute_tool", "search": "retrieval"}


def export_spans(tracer):
    """Call it once at start-up. To stop, close the result or use it in a `with` block."""
    running = WeakKeyDictionary()

    def start(step):
        kind = trace.SpanKind.CLIENT if step.kind == "model" else trace.SpanKind.INTERNAL
        span = tracer.start_span(f"{OPERATIONS.get(step.kind, step.kind)} {step.name}", kind=kind)
        # As the current span, it is the parent of the inner steps, and of a tool's own spans.
        running[step] = span, context.attach(trace.set_span_in_context(span))

    def end(step):
        if step not in running:
            return  # It began before this listener did.
        span, token = running.pop(step)
        span.set_attributes(attributes(step))
        if isinstance(step.error, Exception):  # A caller who hangs up is no error.
            span.set_attribute("error.type", type(step.error).__name__)
            span.set_status(trace.StatusCode.ERROR)
        context.detach(token)
        span.end()

    return Span.listen(start, end)


def attributes(step):
    found = {"gen_ai.operation.name": OPERATIONS[step.kind]} if step.kind in OPERATIONS else {}
    if step.kind == "tool":
        found |= {"gen_ai.tool.name": step.name, "gen_ai.tool.call.id": step.input.id}
    if step.kind == "model":
        found["gen_ai.request.model"] = step.name
        if step.output:
            found["gen_ai.response.finish_reasons"] = [step.output.finish_reason]
        if step.output and step.output.usage:
            found["gen_ai.usage.input_tokens"] = step.output.usage.prompt_tokens
            found["gen_ai.usage.output_tokens"] = step.output.usage.completion_tokens
    return found
