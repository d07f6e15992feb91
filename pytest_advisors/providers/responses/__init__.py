"""OpenAI's Responses."""

from pytest_advisors.providers._codec import Route
from pytest_advisors.providers._http import Json
from pytest_advisors.providers._openai import DEPLOYMENT, OpenAICodec
from pytest_advisors.providers.responses._reply import ResponsesReader
from pytest_advisors.providers.responses._request import ResponsesRequest


class _Responses(OpenAICodec):
    routes = (
        Route("generate", "responses", f"{DEPLOYMENT}/responses"),
        Route("count", "responses/input_tokens", "/responses/input_tokens"),
    )
    request = ResponsesRequest
    reader = ResponsesReader
    overflow = "Your input exceeds the context window of this model. (context_length_exceeded)"

    def counted(self, tokens: int) -> Json:
        return {"object": "response.input_tokens", "input_tokens": tokens}


RESPONSES = _Responses()
