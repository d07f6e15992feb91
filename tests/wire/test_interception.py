import asyncio
import os

import httpx
import httpx2
import openai
import pytest
import respx

from pytest_advisors import FakeChatModel, FakeLlmApi, reply
from pytest_advisors.fakes import _prepared_reply
from pytest_advisors.wire._recognition import is_for_a_provider

HI = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}


def text_of(response):
    return response.json()["choices"][0]["message"]["content"]


@pytest.mark.parametrize("library", [httpx, httpx2])
def test_both_libraries_sync_and_async_at_any_path(library, fake_llm_api, fake_model, idle_url):
    async def post(url):
        async with library.AsyncClient() as client:
            return await client.post(url, json=HI)

    fake_model.script("one", "two")
    assert text_of(library.post(f"{idle_url}/api/v4/chat/completions", json=HI)) == "one"
    assert text_of(asyncio.run(post(f"{idle_url}/chat/completions?x=1"))) == "two"


@pytest.mark.parametrize(
    ("url", "options", "expected"),
    [
        ("https://api.openai.com/v1/anything", {}, True),
        ("https://acme.openai.azure.com/openai/x", {}, True),
        ("https://gateway.test/x", {"headers": {"anthropic-version": "1"}}, True),
        ("https://gateway.test/x", {"headers": {"user-agent": "AsyncOpenAI/Python 3"}}, True),
        ("https://gateway.test/v1/files", {"headers": {"x-stainless-lang": "python"}}, True),
        ("https://gateway.test/v1/responses", {"json": {"model": "m", "input": "Hi"}}, True),
        ("https://other-sdk.test/v1/zones", {"headers": {"x-stainless-lang": "python"}}, False),
        ("https://chat.test/v1/messages", {"json": {"text": "Hi"}}, False),
        ("https://surveys.test/7/responses", {"json": {"input": {"model": "sedan"}}}, False),
        ("https://api.openai.com.test/", {}, False),
    ],
)
def test_which_requests_are_taken(url, options, expected):
    assert is_for_a_provider(httpx2.Request("POST", url, **options)) is expected


@pytest.mark.parametrize("ours_first", [True, False])
def test_a_users_respx_router_keeps_its_traffic(ours_first, idle_url):
    ours, theirs = FakeLlmApi(FakeChatModel("faked")), respx.mock(assert_all_mocked=False)
    theirs.post(f"{idle_url}/v1/messages").respond(text="theirs")
    first, second = (ours, theirs) if ours_first else (theirs, ours)
    with first, second:
        assert httpx.post(f"{idle_url}/v1/messages", json={"to": "Ann"}).text == "theirs"
        assert text_of(httpx.post(f"{idle_url}/v1/chat/completions", json=HI)) == "faked"


def test_a_users_transports_still_run(fake_llm_api, fake_model, idle_url):
    class Counting(httpx2.BaseTransport):
        seen = 0

        def handle_request(self, request):
            self.seen += 1
            return httpx2.HTTPTransport().handle_request(request)

    fake_model.script("faked")
    url, counting = f"{idle_url}/v1/chat/completions", Counting()
    assert text_of(httpx2.Client(transport=counting).post(url, json=HI)) == "faked"
    assert counting.seen == 1
    mock = httpx2.MockTransport(lambda request: httpx2.Response(200, text="theirs"))
    assert httpx2.Client(transport=mock).post(url, json=HI).text == "theirs"


def test_other_traffic_and_our_own_server_are_left_alone(
    fake_llm_api, fake_llm_server, fake_model, idle_url
):
    async def get():
        async with httpx2.AsyncClient() as client:
            await client.get(idle_url)

    fake_model.script("ok")
    httpx2.post(f"{fake_llm_server.url}/v1/chat/completions", json=HI)
    with pytest.raises(httpx2.ConnectError):
        asyncio.run(get())
    assert (len(fake_llm_api.requests), len(fake_llm_server.requests)) == (0, 1)


def test_a_stream_is_made_only_as_it_is_read(fake_llm_api, fake_model, idle_url):
    made = []

    def cutter(text):
        for character in text:
            made.append(character)
            yield character

    fake_model.script("abc")
    client = openai.OpenAI(base_url=idle_url)
    create = client.chat.completions.create
    with _prepared_reply.recutting(cutter), create(**HI, stream=True) as stream:
        next(stream), next(stream)
    assert made == ["a"]


def test_scripted_connection_errors_are_retried(fake_llm_api, fake_model, idle_url):
    fake_model.script(ConnectionError(), reply("x", fail_after=0), "ok")
    answer = openai.OpenAI(base_url=idle_url).chat.completions.create(**HI)
    assert answer.choices[0].message.content == "ok"


def test_real_keys_are_hidden_and_everything_is_put_back(monkeypatch, idle_url):
    monkeypatch.setenv("OPENAI_API_KEY", "real")
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "real")
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    before = httpx2.HTTPTransport.handle_request, openai._base_client.INITIAL_RETRY_DELAY
    with FakeLlmApi(FakeChatModel(TimeoutError(), "ok")):
        assert "real" not in os.environ.values()
        openai.OpenAI(base_url=idle_url).chat.completions.create(**HI)
    assert os.environ["OPENAI_API_KEY"] == os.environ["ANTHROPIC_AUTH_TOKEN"] == "real"
    assert "ANTHROPIC_API_KEY" not in os.environ
    assert before == (httpx2.HTTPTransport.handle_request, openai._base_client.INITIAL_RETRY_DELAY)


def test_violations_fail_the_test_though_they_were_caught(run, idle_url):
    result = run(
        f"""
        import contextlib, openai, pytest, pytest_advisors

        @pytest.fixture
        def client(fake_llm_api):
            return openai.OpenAI(base_url="{idle_url}/v1")

        def ask(client, **changes):
            with contextlib.suppress(Exception):
                client.chat.completions.create(**{HI} | changes)

        def test_empty_script(client):
            ask(client)

        def test_wrong_shape(client):
            ask(client, messages=[{{"role": "robot"}}])

        def test_missing_endpoint(client):
            with contextlib.suppress(Exception):
                client.images.generate(prompt="A cat")

        def test_uncaught(client):
            client.chat.completions.create(**{HI})

        def test_routed(client, fake_llm_api):
            fake_llm_api.route("m", pytest_advisors.FakeChatModel())
            ask(client)

        def test_retried(client, fake_model):
            fake_model.script(pytest_advisors.failure(429))
            ask(client)

        def test_failing_script(client, fake_model):
            fake_model.script(lambda prompt: pytest.fail("Mine"))
            ask(client)

        def test_faulty_script(client, fake_model):
            fake_model.script(lambda prompt: 1 / 0)
            ask(client)
        """
    )
    result.assert_outcomes(failed=8)
    result.stdout.no_fnmatch_line("*_base_client.py*")
    result.stdout.fnmatch_lines(
        [
            "*fake_model has no reply for call 1.",
            "*rejects this chat/completions request: messages.0.role*",
            "POST /v1/images/generations is not an endpoint that pytest-advisors fakes*",
            "*FakeChatModel has no reply for call 1.",
            "This call was the SDK's retry*",
            "The script raised Failed: Mine",
            "The script raised ZeroDivisionError*",
        ]
    )


def test_a_projects_own_fake_model_is_named(run):
    result = run(
        """
        import pytest

        @pytest.fixture
        def fake_model():
            return "mine"

        def test_it(fake_llm_api): ...
        """
    )
    result.stdout.fnmatch_lines(["*fixture fake_model, which here gives str*"])


def test_the_first_aiohttp_client_of_a_process_is_answered(run, idle_url):
    source = f"""
    import asyncio, openai

    def test_it(fake_llm_api, fake_model):
        async def ask():
            own = openai.DefaultAioHttpClient()
            async with openai.AsyncOpenAI(base_url="{idle_url}", http_client=own) as client:
                await client.chat.completions.create(**{HI})

        fake_model.script("ok")
        asyncio.run(ask())

    test_again = test_it
    """
    run(source, apart=True).assert_outcomes(passed=2)


def test_a_users_route_may_stand_in_for_an_endpoint_that_we_lack(
    fake_llm_api, respx_mock, idle_url
):
    respx_mock.get(f"{idle_url}/models").respond(json={"data": [{"id": "m"}]})
    client = openai.OpenAI(base_url=idle_url, http_client=httpx.Client())
    assert client.models.list().data[0].id == "m"


def test_credentials_are_not_kept(fake_llm_api, fake_model, idle_url):
    fake_model.script("ok")
    body = {"model": "m", "input": "Hi", "tools": [{"type": "mcp", "authorization": "real"}]}
    httpx2.post(f"{idle_url}/responses?api-key=real", json=body, headers={"X-Goog-Api-Key": "real"})
    [raw] = fake_llm_api.requests
    assert "real" not in str((raw.url, raw.headers, fake_model.prompts))
