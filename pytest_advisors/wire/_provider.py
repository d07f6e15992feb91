"""Answers the providers' endpoints from fake models, however the request got here."""

from collections.abc import Callable
from contextvars import ContextVar
from itertools import count
from typing import Self

from pydantic import ValidationError

from pytest_advisors.fakes._bans import bypassed_bans
from pytest_advisors.fakes._forced_calls import forced_tools
from pytest_advisors.fakes._model import FakeChatModel, checked_fake
from pytest_advisors.fakes._prepared_reply import PreparedReply
from pytest_advisors.providers._codec import Endpoint
from pytest_advisors.providers._codecs import CODECS, codec_for, find_endpoint, refusal
from pytest_advisors.providers._http import (
    MAX_BODY,
    Answer,
    Json,
    RawRequest,
    json_answer,
)
from pytest_advisors.providers._protocol import Conversation, Embeddings, Remembered
from pytest_advisors.tracing._logs import log
from pytest_advisors.values._conversation import prompt_tokens
from pytest_advisors.values._errors import OVERFLOW, InvalidPrompt, ModelError
from pytest_advisors.values._output import problems
from pytest_advisors.values._requests import Prompt
from pytest_advisors.values._transcript import brief, clip
from pytest_advisors.values._vain_comparisons import CheckedList
from pytest_advisors.wire._embeddings import EmbeddingFailures, embedded, mixed_models

__tracebackhide__ = True


# While a fake model answers a request: the name in that request, which is no part of its prompt.
asked_model = ContextVar("pytest_advisors.asked_model", default="")


class Dropped(Exception):
    """The connection closes with no answer."""


class FakeProvider:
    def __init__(self, model: FakeChatModel) -> None:
        self.requests: list[RawRequest] = CheckedList()
        """Every request, as it was sent: its `method`, `url`, `headers` and `json()`."""
        self._model = model
        self._routes: dict[str, FakeChatModel] = {}
        self._ever_routed: dict[FakeChatModel, str] = {}
        self._remembered: Remembered = {}
        self._violations: list[str] = []
        self._embedding_failures = EmbeddingFailures()
        self._embeddings: list[Embeddings] = []
        self._numbers = count(1)

    def route(self, model_name: str, fake: FakeChatModel) -> Self:
        """Sends the calls for the model `model_name` to `fake`."""
        self._routes[model_name] = checked_fake(fake, "route")
        self._ever_routed[fake] = model_name
        return self

    def fail_embeddings(self, *failures: object) -> Self:
        """Makes the next requests for embeddings fail, one for each of `failures`.

        Each is a `failure(...)`, a ConnectionError or a TimeoutError. None lets a request through.
        """
        self._embedding_failures.add(failures)
        return self

    def verify(self) -> None:
        """Fails for a request that was refused, and for all that the model's `verify` finds.

        The fixtures do this by themselves.
        """
        if problems := self._problems():
            raise AssertionError("\n\n".join(problems))
        self._model.verify()

    async def _answer(self, request: RawRequest, timeout: float | None) -> Answer:
        log(self.requests, request)
        endpoint = find_endpoint(request.method, request.path)
        if not endpoint:
            routes = (route for codec in CODECS for route in codec.routes)
            names = ", ".join({route.name: 0 for route in routes if route.action != "models"})
            return self._violated(
                request,
                404,
                f"{request.method} {request.path} is not an endpoint that pytest-advisors fakes. "
                f"It answers POST to: {names}. Patch that SDK method in the test, "
                "or give the client a MockTransport. Simplest is a route, on fake_llm_api or "
                f"fake_llm_server: .router.{request.method.lower()}({request.path!r}).respond(...)",
            )
        if endpoint.action == "models":
            known = [*self._routes, "fake-model"]
            return json_answer(codec_for(request).listing(known, endpoint.fields.get("model")))
        if len(request.content) > MAX_BODY:
            return too_large(request)
        try:
            body = request.json()
            if not isinstance(body, dict):
                raise ValueError("it must be an object")
        except ValueError as error:
            return self._violated(request, 400, f"The body is not valid JSON: {error}.")
        return await self._understood(request, endpoint, body, timeout)

    async def _understood(
        self, request: RawRequest, endpoint: Endpoint, body: Json, timeout: float | None
    ) -> Answer:
        try:
            if endpoint.action == "embed":
                return self._embedded(request, endpoint, body, timeout)
            asked = endpoint.conversation(body, request.headers)
            prompt = asked.prompt(self._remembered)
        except (ValueError, RecursionError) as error:
            why = clip(problems(error) if isinstance(error, ValidationError) else str(error), 600)
            return self._violated(
                request, 400, f"The fake provider rejects this {endpoint.name} request: {why}."
            )
        if endpoint.action == "count":
            return json_answer(endpoint.codec.counted(prompt_tokens(prompt)))
        model = self._routes.get(asked.model, self._model)
        try:
            prepared = await self._reply(model, asked, prompt)
            if timeout is not None and prepared.reply.delay > timeout:
                raise TimeoutError
            prepared.raise_if_refused()
            response = prepared.response if asked.stream else prepared.whole()
        except Exception as error:
            is_ours = error in model._violations
            return self._failed(request, _as_rejection(request, asked, error) if is_ours else error)
        except BaseException as error:
            if type(error).__name__ == "Failed":  # pytest.fail, perhaps on the server's thread
                return self._violated(request, 400, f"The script raised {brief(error, 300)}")
            raise
        number = next(self._numbers)
        self._remembered |= asked.to_remember(number, prompt, response)
        if asked.stream:
            return asked.streamed_answer(number, response, prepared.chunks())
        return asked.answer(number, response)

    async def _reply(
        self, model: FakeChatModel, asked: Conversation, prompt: Prompt
    ) -> PreparedReply:
        """What the model says to a request that was understood."""
        for fault in asked.faults(prompt, self._remembered):
            try:
                model._reject(prompt, fault.explanation)
            except InvalidPrompt as error:
                raise ModelError(f"{fault.wording} {error}".strip(), 400, code=fault.code) from None
        choice = asked.tool_choice()
        forced = forced_tools(prompt._with(options={"tool_choice": choice})) if choice else ()
        token = asked_model.set(asked.model)
        try:
            return await model._astart(prompt, forced)
        finally:
            asked_model.reset(token)

    def _embedded(
        self, request: RawRequest, endpoint: Endpoint, body: Json, timeout: float | None
    ) -> Answer:
        asked = endpoint.codec.read_embeddings({**endpoint.fields, **body})
        if error := self._embedding_failures.take(timeout):
            return self._failed(request, error)
        self._embeddings.append(asked)
        return json_answer(embedded(asked))

    def _failed(self, request: RawRequest, error: Exception) -> Answer:
        if isinstance(error, ModelError) and error.status:
            return codec_for(request).error_answer(error)
        if isinstance(error, TimeoutError):
            answer = refusal(request, 408, "The reply's delay is past the client's timeout.")
            return answer._replace(timed_out=True)
        if isinstance(error, ModelError | ConnectionError):
            raise Dropped(str(error))
        return self._violated(request, 400, f"The script raised {brief(error, 300)}")

    def _violated(self, request: RawRequest, status: int, message: str) -> Answer:
        self._violations.append(message)
        return refusal(request, status, message)

    def _problems(self, failure: BaseException | None = None) -> list[str]:
        # A routed fake may be the test's own, which nothing else verifies.
        only_violations = failure or AssertionError()
        routed = [p for fake in self._ever_routed for p in fake._problems(only_violations)]
        unused = [] if failure else self._embedding_failures.problems()
        return list(dict.fromkeys(self._violations + routed + unused))

    def _weaknesses(self) -> list[str]:
        # The test's own fake may go on to serve other tests, so its leftovers are no failure.
        routed = self._of_routes(lambda fake: [*fake._leftovers(), *fake._weaknesses()])
        return [*routed, *self._own_slips()]

    def _slips(self) -> list[str]:
        return [*self._of_routes(FakeChatModel._slips), *self._own_slips()]

    def _own_slips(self) -> list[str]:
        model, unscripted = self._model, list(filter(_needs_no_script, self.requests))
        bypassed = bypassed_bans(model._label, model._script.rules, unscripted)
        return [*bypassed, *mixed_models(self._embeddings)]

    def _of_routes(self, weaknesses: Callable[[FakeChatModel], list[str]]) -> list[str]:
        return [
            f"The route for {name!r}: {weakness}"
            for fake, name in self._ever_routed.items()
            if fake._label == FakeChatModel._label  # A fixture's is verified already.
            for weakness in weaknesses(fake)
        ]

    def _mark_as_shared(self) -> None:
        for fake in self._ever_routed:
            fake._mark_as_shared()

    def _checkpoint(self) -> Callable[[], None]:
        requests, violations = list(self.requests), list(self._violations)
        routes, remembered = dict(self._routes), dict(self._remembered)
        ever_routed = dict(self._ever_routed)
        routed = [fake._checkpoint() for fake in ever_routed]
        failures, embeddings = list(self._embedding_failures.left), list(self._embeddings)

        def restore() -> None:
            for restore_fake in routed:
                restore_fake()
            self._embedding_failures.left[:], self._embeddings[:] = failures, embeddings
            self.requests[:], self._violations[:] = requests, violations
            self._routes, self._remembered = dict(routes), dict(remembered)
            self._ever_routed = dict(ever_routed)
            self._numbers = count(len(requests) + 1)

        return restore


def _needs_no_script(request: RawRequest) -> bool:
    endpoint = find_endpoint(request.method, request.path)
    return bool(endpoint and endpoint.action in ("embed", "count"))


def _as_rejection(request: RawRequest, asked: Conversation, violation: Exception) -> ModelError:
    """The fake model keeps its violation for verification. No SDK retries a 400."""
    if request.headers.get("x-stainless-retry-count", "0") != "0":
        violation.args = (f"{violation}\nThis call was the SDK's retry: each one takes a reply.",)
    if not isinstance(violation, InvalidPrompt):
        return ModelError(str(violation), 400)
    cause = str(violation).partition("\n")[0]
    code = OVERFLOW if "the context window is" in cause else None
    return ModelError(f"{asked.wording_of(cause)} {violation}".strip(), 400, code=code)


def too_large(request: RawRequest) -> Answer:
    return refusal(request, 413, f"The body is over the limit of {MAX_BODY // 2**20} MB.")
