"""Anthropic's Messages."""

import re

from pytest_advisors.providers._codec import DUMMY_KEY, Codec, Route
from pytest_advisors.providers._errors import retry_headers
from pytest_advisors.providers._http import Answer, Json, json_answer
from pytest_advisors.providers._protocol import CREATED_AT
from pytest_advisors.providers.anthropic._reply import ERROR_TYPES, MessagesReader
from pytest_advisors.providers.anthropic._request import MessagesRequest
from pytest_advisors.values._errors import OVERFLOW, ModelError


class AnthropicCodec(Codec):
    routes: tuple[Route, ...] = (
        Route("generate", "messages", "/messages"),
        Route("count", "messages/count_tokens", "/messages/count_tokens"),
    )
    request = MessagesRequest
    reader = MessagesReader
    overflow = "prompt is too long: {tokens} tokens > {limit} maximum."
    signs = re.compile(r"^api\.anthropic\.com | (Async)?Anthropic\w*/")
    credentials = {"ANTHROPIC_API_KEY": DUMMY_KEY, "ANTHROPIC_AUTH_TOKEN": None}
    base_urls = {"ANTHROPIC_BASE_URL": ""}

    def _error_answer(self, error: ModelError, status: int, message: str) -> Answer:
        usual = ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
        fields = {"type": usual if error.code in (None, OVERFLOW) else error.code}
        body = {"type": "error", "error": fields | {"message": message}, "request_id": "req_fake"}
        return json_answer(body, status, {"request-id": "req_fake", **retry_headers(error)})

    def listing(self, names: list[str], wanted: str | None) -> Json:
        models = [
            {"id": name, "type": "model", "display_name": name, "created_at": CREATED_AT}
            for name in ([wanted] if wanted else names)
        ]
        page = {"data": models, "has_more": False, "first_id": names[0], "last_id": names[-1]}
        return models[0] if wanted else page


ANTHROPIC = AnthropicCodec()
