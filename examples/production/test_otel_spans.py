import pytest

pytest.importorskip("opentelemetry.sdk", reason="needs: pip install opentelemetry-sdk")

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from otel_spans import export_spans

from pytest_advisors import (
    ChatClient,
    RetryAdvisor,
    ToolCallingAdvisor,
    assert_sound,
    failure,
    reply,
    tool_call,
)


@pytest.fixture
def exporter():
    return InMemorySpanExporter()


@pytest.fixture
def tracer(exporter, caplog):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    with export_spans(tracer := provider.get_tracer("shop")):
        yield tracer
    # Both a listener and OpenTelemetry log their errors, and raise none.
    assert [each for each in caplog.get_records("call") if each.levelname == "ERROR"] == []


def bot(model, tracer):
    def stock() -> int:
        with tracer.start_as_current_span("SELECT"):
            return 4

    return ChatClient(model, [ToolCallingAdvisor([stock], parallel=True), RetryAdvisor()])


def test_steps_nest_between_the_applications_own_spans(fake_model, each_mode, tracer, exporter):
    fake_model.script(reply(tool_calls=[tool_call("stock"), tool_call("stock")]), "Four.")
    with tracer.start_as_current_span("POST /chat"):
        each_mode(bot(fake_model, tracer), "How many?")
    spans = exporter.get_finished_spans()
    names = {span.context.span_id: span.name for span in spans}
    assert {(names[span.parent.span_id], span.name) for span in spans if span.parent} == {
        ("POST /chat", f"run {each_mode.mode}"),
        (f"run {each_mode.mode}", "advisor ToolCallingAdvisor"),
        ("advisor ToolCallingAdvisor", "advisor RetryAdvisor"),
        ("advisor RetryAdvisor", "chat FakeChatModel"),
        ("advisor ToolCallingAdvisor", "execute_tool stock"),
        ("execute_tool stock", "SELECT"),
    }


def test_a_model_span_has_tokens_or_an_error_and_no_text(fake_model, fake_clock, tracer, exporter):
    fake_model.script(failure(503, "secret"), reply("secret", usage=(7, 2)))
    bot(fake_model, tracer).call("secret")
    spans = exporter.get_finished_spans()
    failed, answered = (span for span in spans if span.name.startswith("chat"))
    assert (failed.status.is_ok, failed.attributes["error.type"]) == (False, "ModelError")
    assert answered.attributes["gen_ai.usage.input_tokens"] == 7
    assert not any("secret" in span.to_json() for span in spans)


def test_a_stream_that_is_closed_early_ends_its_spans(fake_model, tracer, exporter):
    with bot(fake_model.script("One two three"), tracer).stream("Hi") as stream:
        next(stream)
    assert [span.status.is_ok for span in exporter.get_finished_spans()] == [True] * 4


def test_a_traced_bot_is_sound(tracer):
    assert_sound(lambda model: bot(model, tracer), call_tools=True, depth=0)
