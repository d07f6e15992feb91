"""What needs no script: embeddings, the list of models, and credentials."""

import os

import openai
import pytest

from pytest_advisors import FakeChatModel, FakeLlmApi, FakeLlmServer, failure

DUMMY = "pytest-advisors-dummy-key"


def test_each_sdk_lists_the_routed_models(gpt, claude, wire, fake_judge):
    wire.route("judge", fake_judge)
    for client in (gpt, claude.with_options(_extra_kwargs={"_strict_response_validation": False})):
        assert [each.id for each in client.models.list()] == ["judge", "fake-model"]
        assert client.models.retrieve("any").id == "any"


@pytest.mark.parametrize("wire", ["server"], indirect=True)
@pytest.mark.parametrize("gemini", ["Gemini API"], indirect=True)
def test_gemini_lists_them_too(gemini):
    assert [each.name for each in gemini.models.list()] == ["models/fake-model"]


def test_responses_counts_tokens(gpt):
    assert gpt.post(
        "/responses/input_tokens", body={"model": "m", "input": "Hi"}, cast_to=object
    ) == {
        "object": "response.input_tokens",
        "input_tokens": 1,
    }


def test_embeddings_fail_as_scripted_and_then_succeed(gpt, wire):
    def embed():
        once = gpt.with_options(max_retries=0, timeout=5)
        return once.embeddings.create(model="e", input="a", encoding_format="float")

    wire.fail_embeddings(None, failure(429, retry_after=3), ConnectionError(), failure(delay=9))
    assert embed().data
    with pytest.raises(openai.RateLimitError) as caught:
        embed()
    assert caught.value.response.headers["retry-after"] == "3"
    with pytest.raises(openai.APIConnectionError):
        embed()
    with pytest.raises(openai.APIError, match="timed out|timeout"):
        embed()
    assert embed().data


def test_an_unused_or_wrong_failure_of_embeddings_is_named():
    api = FakeLlmApi(FakeChatModel()).fail_embeddings(None, failure(429))
    assert api._problems() == [
        "fail_embeddings has 1 failure left: too few requests asked for embeddings."
    ]
    with pytest.raises(TypeError, match=r"takes failure\(...\)"):
        api.fail_embeddings(429)


def test_real_credentials_are_out_of_reach_and_come_back(monkeypatch):
    import google.auth
    from botocore.credentials import EnvProvider

    real = ["AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN", "AWS_BEARER_TOKEN_BEDROCK", "GEMINI_API_KEY"]
    for name in (*real, "GOOGLE_APPLICATION_CREDENTIALS", "OLLAMA_API_KEY"):
        monkeypatch.setenv(name, "real")
    before, default = dict(os.environ), google.auth.default
    with FakeLlmApi(FakeChatModel()):
        assert "real" not in os.environ.values()
        assert EnvProvider().load().get_frozen_credentials()[:3] == (DUMMY, DUMMY, None)
        assert google.auth.default is not default
        credentials, _ = google.auth.default()
        credentials.refresh(None)
        assert credentials.token == DUMMY
    assert (dict(os.environ), google.auth.default) == (before, default)


def test_a_subprocess_gets_each_sdks_address_and_a_google_token_that_needs_no_refresh():
    from google.oauth2.credentials import Credentials

    server = FakeLlmServer(FakeChatModel(), 9)
    names = ["GOOGLE_GEMINI_BASE_URL", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "OLLAMA_HOST"]
    assert {server.env[name] for name in names} == {server.url}
    assert Credentials.from_authorized_user_file(server.env["GOOGLE_APPLICATION_CREDENTIALS"]).valid
