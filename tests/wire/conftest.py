import ssl
from contextlib import closing

import pytest

# Loading certificates is most of the cost of building a client.
NO_CERTIFICATES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


@pytest.fixture(params=["in process", "server"])
def wire(request):
    return request.getfixturevalue(
        "fake_llm_server" if request.param == "server" else "fake_llm_api"
    )


@pytest.fixture
def base_url(wire, idle_url):
    return getattr(wire, "url", idle_url)


@pytest.fixture
def gpt(base_url):
    import openai

    with openai.OpenAI(
        base_url=f"{base_url}/v1",
        http_client=openai.DefaultHttpxClient(verify=NO_CERTIFICATES),
        _strict_response_validation=True,
    ) as client:
        yield client


@pytest.fixture
def claude(base_url):
    import anthropic

    with anthropic.Anthropic(
        base_url=base_url,
        http_client=anthropic.DefaultHttpxClient(verify=NO_CERTIFICATES),
        _strict_response_validation=True,
    ) as client:
        yield client


@pytest.fixture(params=["Gemini API", "Vertex AI"])
def gemini(request, base_url):
    from google import genai
    from google.oauth2.credentials import Credentials

    verify = {"verify": NO_CERTIFICATES}
    options = {
        "base_url": base_url,
        "client_args": verify,
        "async_client_args": verify | {"ssl": NO_CERTIFICATES},
    }
    place = {"api_key": "dummy"}
    if request.param == "Vertex AI":
        place = {"vertexai": True, "project": "p", "location": "l", "credentials": Credentials("t")}
    with genai.Client(**place, http_options=options) as client:
        yield client


@pytest.fixture(scope="session")
def aws():
    import boto3

    return boto3.Session("dummy", "dummy", region_name="us-east-1")


@pytest.fixture
def bedrock(aws, base_url):
    from botocore.config import Config

    once = Config(retries={"total_max_attempts": 1}, proxies={})
    with closing(aws.client("bedrock-runtime", endpoint_url=base_url, config=once)) as client:
        yield client


@pytest.fixture
def llama(base_url):
    import ollama

    with ollama.Client(base_url, verify=NO_CERTIFICATES) as client:
        yield client
