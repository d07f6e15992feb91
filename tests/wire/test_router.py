from contextlib import nullcontext

import httpx
import openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_advisors import FakeChatModel, FakeLlmApi, FakeLlmServer
from tests.wire.clients import CLIENTS

post = CLIENTS["httpx2"].post


def test_a_route_serves_an_endpoint_that_we_lack(wire, gpt):
    images = wire.router.post("/v1/images/generations")
    images.respond(json={"created": 0, "data": [{"b64_json": "AA=="}]})
    assert gpt.images.generate(prompt="A cat").data[0].b64_json == "AA=="
    assert b"A cat" in images.calls.last.request.content


def test_a_side_effect_that_gives_none_leaves_it_to_the_model(wire, gpt, fake_model):
    fake_model.script("From the script.")
    wire.router.route().mock(side_effect=lambda request: None)
    assert gpt.responses.create(model="m", input="Hi").output_text == "From the script."


def test_a_routes_stream_may_break(wire, base_url):
    def breaking():
        yield b"one"
        raise httpx.ReadError("Gone.")

    async def whole():
        yield b"one"
        yield b"two"

    wire.router.post("/breaks").mock(httpx.Response(200, content=breaking()))
    wire.router.post("/whole").mock(httpx.Response(200, content=whole()))
    pieces = []
    with pytest.raises(CLIENTS["httpx2"].connection_error):
        post(f"{base_url}/breaks", pieces=pieces)
    assert (pieces, post(f"{base_url}/whole")) == ([b"one"], (200, "onetwo"))


@pytest.mark.advisors(verify=False)
def test_a_routes_failed_assertion_is_kept_though_it_is_caught(wire, gpt):
    wire.router.post("/v1/moderations").mock(side_effect=AssertionError("No input."))
    with pytest.raises((AssertionError, openai.APIError)):
        gpt.moderations.create(input="")
    assert wire._problems() == [
        "The route for POST /v1/moderations raised AssertionError: No input."
    ]


def test_failures_of_a_servers_routes():
    with FakeLlmServer(FakeChatModel()) as server:
        server.router.post("/slow").mock(side_effect=httpx.ReadTimeout)
        server.router.post("/down").mock(side_effect=httpx.ConnectError)
        server.router.post("/on").pass_through()
        assert [post(f"{server.url}/{path}")[0] for path in ("slow", "on")] == [408, 404]
        with pytest.raises(CLIENTS["httpx2"].connection_error):
            post(f"{server.url}/down")


@settings(max_examples=3)
@given(st.integers())
def test_each_example_starts_with_fresh_routes(fake_llm_api, idle_url, number):
    assert (len(fake_llm_api.router.routes), fake_llm_api.router.calls.call_count) == (0, 0)
    fake_llm_api.router.post("/n").respond(text=str(number))
    assert post(f"{idle_url}/n") == (200, str(number))


async def reads_a_missing_header(request):
    return httpx.Response(200, text=request.headers["x-missing"])


def refuses(request):
    raise httpx.ConnectError("Down.")


@pytest.mark.parametrize(
    ("effect", "raised"),
    [
        (lambda request: {}["city"], "KeyError"),
        (reads_a_missing_header, "KeyError"),
        (lambda request: {"not": "a response"}, "TypeError"),
        (lambda request: pytest.fail("No."), "Failed"),
        ([], "RuntimeError"),
        (refuses, None),
        (httpx.ReadTimeout, None),
        (OSError("Scripted."), None),
    ],
)
def test_a_routes_mistake_is_kept_and_its_scripted_failure_is_not(idle_url, effect, raised):
    with FakeLlmApi(FakeChatModel()) as api:
        api.router.post("/weather").mock(side_effect=iter(effect) if effect == [] else effect)
        with pytest.raises((Exception, pytest.fail.Exception)):
            post(f"{idle_url}/weather")
    with pytest.raises(AssertionError, match=f"raised {raised}") if raised else nullcontext():
        api.verify()
