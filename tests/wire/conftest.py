import ssl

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
