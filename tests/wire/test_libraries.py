import asyncio
import gzip
import io
import json
import subprocess
import sys
import time
import zlib
from contextlib import closing
from http.client import HTTPConnection, HTTPSConnection

import aiohttp
import boto3
import httpx
import pytest
import requests
import urllib3

from pytest_advisors import FakeChatModel, FakeLlmApi, FakeLlmServer, failure, reply
from tests.wire.clients import CLIENTS
from tests.wire.conftest import NO_CERTIFICATES

PATH = "/v1/chat/completions"
HI = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
PLAIN, STREAMED = json.dumps(HI), json.dumps(HI | {"stream": True})


@pytest.fixture(params=CLIENTS)
def client(request):
    return CLIENTS[request.param]


def test_replies_streams_and_failures(client, fake_llm_api, fake_model, idle_url):
    fake_model.script("Plain. " * 50_000, "One two", failure(429))
    status, text = client.post(idle_url + PATH, PLAIN)
    assert (status, json.loads(text)["choices"][0]["message"]["content"]) == (
        200,
        "Plain. " * 50_000,
    )
    pieces = []
    client.post(idle_url.replace("http:", "https:") + PATH, STREAMED, pieces=pieces)
    assert [(b"One " in each, b"two" in each) for each in pieces[1:3]] == [(1, 0), (0, 1)]
    assert pieces[-1] == b"data: [DONE]\n\n"
    assert client.post(idle_url + PATH, PLAIN)[0] == 429
    assert fake_llm_api.requests[0].url == idle_url + PATH


def test_drops_and_timeouts_are_the_librarys_own_errors(client, fake_llm_api, fake_model, idle_url):
    fake_model.script(reply("One two three", fail_after=2), ConnectionError(), reply("x", delay=61))
    pieces = []
    with pytest.raises(client.connection_error):
        client.post(idle_url + PATH, STREAMED, pieces=pieces)
    assert b"two" in pieces[-1]
    with pytest.raises(client.connection_error):
        client.post(idle_url + PATH, PLAIN)
    with pytest.raises(client.timeout_error):
        client.post(idle_url + PATH, PLAIN)


def test_other_traffic_carries_on_with_its_body(client):
    with FakeLlmServer(FakeChatModel()) as service, FakeLlmApi(FakeChatModel()) as api:
        service.router.post().mock(side_effect=lambda r: httpx.Response(200, content=r.content))
        assert client.post(f"{service.url}/orders", "one") == (200, "one")
        assert client.post(f"{service.url}/v1/messages", '{"to": 1}') == (200, '{"to": 1}')
    assert api.requests == []


def test_a_model_on_loopback_never_answers(client):
    with FakeLlmServer(FakeChatModel()) as real, FakeLlmApi(FakeChatModel()) as api:
        url, headers = f"{real.url}/v1/images/generations", {"user-agent": "OpenAI/Python 3"}
        assert client.post(url, "{}", headers)[0] == 404
        assert client.post(real.url + PATH, PLAIN)[0] == 400
    assert real.requests == []
    assert "/v1/images/generations is not an endpoint" in api._problems()[0]


def test_routes_answer_first(client, fake_llm_api, idle_url):
    routes = fake_llm_api.router
    routes.post(PATH, json=HI).respond(201, text="Routed.")
    routes.post("/slow").mock(side_effect=httpx.ReadTimeout)
    routes.post("/down").mock(side_effect=httpx.ConnectError)
    assert client.post(idle_url + PATH, PLAIN) == (201, "Routed.")
    with pytest.raises(client.timeout_error):
        client.post(f"{idle_url}/slow")
    with pytest.raises(client.connection_error):
        client.post(f"{idle_url}/down")
    assert (routes.calls.call_count, fake_llm_api.requests) == (3, [])


def test_a_route_may_let_a_local_model_through(client):
    with FakeLlmServer(FakeChatModel("Real.")) as real, FakeLlmApi(FakeChatModel()) as api:
        api.router.route(url__startswith=real.url).pass_through()
        assert "Real." in client.post(real.url + PATH, PLAIN)[1]


def test_files_and_iterables_as_bodies(fake_llm_api, fake_model, idle_url):
    async def with_aiohttp():
        async def pieces():
            yield PLAIN.encode()

        async with aiohttp.ClientSession() as session:
            (await session.post(idle_url + PATH, data=pieces())).close()
            (await session.post(idle_url + PATH, json=HI, compress=True)).close()

    fake_model.default = "ok"
    asyncio.run(with_aiohttp())
    requests.post(idle_url + PATH, io.BytesIO(PLAIN.encode()))
    urllib3.request("POST", idle_url + PATH, body=iter([PLAIN[:5], PLAIN[5:].encode()]))
    assert [each.user_text for each in fake_model.prompts] == ["Hi"] * 4


def test_a_total_timeout_of_urllib3(fake_llm_api, fake_model, idle_url):
    fake_model.script(reply("late", delay=61))
    with pytest.raises(urllib3.exceptions.ReadTimeoutError):
        urllib3.request("POST", idle_url + PATH, json=HI, timeout=urllib3.Timeout(total=60))


def test_behind_a_proxy(fake_llm_api, fake_model, idle_url):
    fake_model.default = "ok"
    secure = idle_url.replace("http:", "https:")
    for url in (idle_url, secure):
        requests.post(url + PATH, PLAIN, proxies={"http": idle_url, "https": idle_url})
    address = idle_url.removeprefix("http://")
    with closing(HTTPSConnection(address, context=NO_CERTIFICATES)) as connection:
        connection.set_tunnel(address)
        connection.request("POST", PATH, PLAIN)
        connection.getresponse().read()
    urls = [each.url for each in fake_llm_api.requests]
    assert urls == [idle_url + PATH, secure + PATH, secure + PATH]


def test_one_connection_serves_faked_and_other_requests_in_turn():
    def status(*request):
        connection.request(*request)
        with connection.getresponse() as response:
            response.read()
        return response.status

    with (
        FakeLlmServer(FakeChatModel()) as service,
        FakeLlmApi(FakeChatModel("ok")),
        closing(HTTPConnection(service.url.removeprefix("http://"))) as connection,
    ):
        statuses = [status("GET", "/"), status("POST", PATH, PLAIN), status("GET", "/")]
    assert statuses == [404, 200, 404]


def test_botocore_gets_routes_and_retries_at_once(fake_llm_api, idle_url, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda seconds: pytest.fail("It waited."))
    fake_llm_api.router.get("/bucket/key").side_effect = [
        httpx.Response(503),
        httpx.ConnectError,
        httpx.Response(200, text="Stored."),
    ]
    keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
    s3 = boto3.Session(region_name="us-east-1", **keys).client("s3", endpoint_url=idle_url)
    assert s3.get_object(Bucket="bucket", Key="key")["Body"].read() == b"Stored."


@pytest.mark.parametrize(
    ("name", "compress"), [("gzip", gzip.compress), ("deflate", zlib.compress)]
)
def test_a_compressed_body_is_read(wire, base_url, fake_model, name, compress):
    fake_model.script("ok")
    sent = CLIENTS["httpx"].post(
        base_url + PATH, compress(PLAIN.encode()), {"content-encoding": name}
    )
    assert (sent[0], wire.requests[0].json()) == (200, HI)


def test_a_compressed_body_is_recognised_by_what_it_holds(fake_llm_api, fake_model, idle_url):
    fake_model.script("ok")
    content = gzip.compress(b'{"model": "m", "input": "Hi"}')
    sent = CLIENTS["httpx"].post(f"{idle_url}/responses", content, {"content-encoding": "gzip"})
    assert sent[0] == 200


@pytest.mark.advisors(verify=False)
@pytest.mark.parametrize(
    ("encoding", "content", "status", "words"),
    [
        ("gzip", lambda: gzip.compress(b" " * 40 * 2**20, 1), 413, "over the limit"),
        ("gzip", PLAIN.encode, 400, "it is not gzip"),
        ("lzma", PLAIN.encode, 400, "The fake reads gzip and deflate"),
    ],
)
def test_a_body_that_cannot_be_expanded(fake_llm_api, idle_url, encoding, content, status, words):
    sent = CLIENTS["httpx"].post(idle_url + PATH, content(), {"content-encoding": encoding})
    assert (sent[0], words in sent[1]) == (status, True)


def test_blocks_nest(idle_url):
    def ask(url=idle_url + PATH):
        return CLIENTS["httpx"].post(url, PLAIN)[1]

    before = httpx.HTTPTransport.handle_request
    outer, inner = (FakeLlmApi(FakeChatModel(default=name)) for name in ("outer", "inner"))
    outer.router.post("/weather").respond(text="Rain.")
    with outer:
        with inner, FakeLlmServer(FakeChatModel("served")) as server:
            assert ("inner" in ask(), ask(f"{idle_url}/weather")) == (True, "Rain.")
            assert "served" in ask(server.url.replace("127.0.0.1", "localhost") + PATH)
        assert "outer" in ask()
    assert httpx.HTTPTransport.handle_request is before


@pytest.mark.advisors(allow_hosts=[])
def test_a_server_that_starts_under_the_guard_may_be_reached(fake_model):
    with FakeLlmServer(fake_model.script("ok")) as server:
        assert CLIENTS["urllib"].post(server.url + PATH, PLAIN)[0] == 200


def test_a_library_that_is_first_imported_inside_the_block(idle_url):
    program = f"""if True:
        import asyncio, sys
        from pytest_advisors import FakeChatModel, FakeLlmApi

        async def ask():
            import aiohttp

            async with aiohttp.request("POST", {idle_url + PATH!r}, json={HI}) as response:
                return response.status

        for _ in range(2):
            with FakeLlmApi(FakeChatModel("ok")):
                print("aiohttp" in sys.modules, asyncio.run(ask()))
        print(sys.modules["aiohttp"].BaseConnector.connect.__module__)
    """
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.splitlines() == ["False 200", "True 200", "aiohttp.connector"]
