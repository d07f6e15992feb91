import asyncio
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from threading import get_ident

import openai
import pytest

from pytest_advisors import (
    Advisor,
    ChatApp,
    ChatClient,
    ChatModel,
    Chunk,
    Document,
    FakeChatModel,
    FakeVectorStore,
    Filter,
    Message,
    MessageChatMemoryAdvisor,
    MessageWindowChatMemory,
    Opaque,
    QuestionAnswerAdvisor,
    ScriptExhausted,
    StructuredOutputValidationAdvisor,
    SummarizingChatMemory,
    ToolCall,
    Verdict,
    WeakTestWarning,
    assert_conversations_isolated,
    reference_chain,
)
from pytest_advisors.checks.isolation import _lockstep
from tests.support import Blocking, Pass, Shout, advisor

SHOPS = [{"conversation_id": name, "system": f"Work for the {name}."} for name in ("bar", "zoo")]


def client_of(*advisors):
    return ChatClient(FakeChatModel(), [Pass(), *advisors, Pass()])


def test_state_kept_between_hooks_is_caught():
    class Echo(Advisor):
        def before(self, request):
            self.question = request.user_text
            return request

        def after(self, response):
            return response.with_text(f"{response.text} You asked: {self.question}")

    with pytest.raises(AssertionError, match="Echo put text of conversation .* into a response"):
        assert_conversations_isolated(lambda: ChatClient(FakeChatModel(), [Pass(), Echo()]))


def test_a_chain_that_wants_json_can_be_checked():
    client = ChatClient(FakeChatModel(), [StructuredOutputValidationAdvisor(Verdict)])
    assert_conversations_isolated(client, answer=lambda text: {"score": 1, "feedback": text})


def test_a_missing_scope_is_caught(chat_memory):
    tenants = [{"conversation_id": "c", "context": {"tenant": name}} for name in "ab"]
    client = ChatClient(FakeChatModel(), [MessageChatMemoryAdvisor(chat_memory)])
    with pytest.raises(AssertionError, match="MessageChatMemoryAdvisor put text"):
        assert_conversations_isolated(client, tenants)


def test_a_sound_chain_passes_twice_on_one_store():
    memory = SummarizingChatMemory(FakeChatModel(default=lambda prompt: prompt.user_text), 4)
    chain = reference_chain(
        memory=memory, store=FakeVectorStore(["Text."]), judge=FakeChatModel(default={"score": 1})
    )
    client = client_of(Shout(), Blocking(), *chain)
    a, b, c = ({"conversation_id": each} for each in "abc")
    assert_conversations_isolated(client, [a, b])
    assert_conversations_isolated(client, [b, c, a])


@pytest.mark.parametrize("answer", [str, lambda text: {"text": text}], ids=["text", "JSON"])
def test_a_buffer_that_overlapping_streams_share_is_caught(answer):
    class Gathers(Advisor):
        kept = ""

        async def advise(self, request, chain):
            async def at_the_end(chunk):
                self.kept += chunk.text
                if chunk.finish_reason:
                    text, self.kept = self.kept, ""
                    await chain.emit(text)

            return await chain.next(request, on_chunk=at_the_end)

    with pytest.raises(AssertionError, match="^Gathers put text of conversation .* a response"):
        assert_conversations_isolated(client_of(Gathers()), answer=answer)


@pytest.mark.parametrize("way", ["side call", "prompt", "search"])
def test_a_leak_into_a_side_step_is_caught(way):
    asked, helper, store = [], ChatClient(FakeChatModel(default="ok")), FakeVectorStore()

    async def Topics(request, chain):
        asked.append(request.user_text)
        if way == "side call":
            await chain.ask(helper, " ".join(asked))
        elif way == "search":
            store.search(" ".join(asked))
        else:
            helper.model.call(request.with_user_text(" ".join(asked)).prompt)
        return await chain.next(request)

    with pytest.raises(AssertionError, match=f"^Topics put text .* into a {way} of"):
        assert_conversations_isolated(client_of(advisor(Topics)))


def cache(key):
    answers = {}

    async def Cache(request, chain):
        if key(request) in answers:
            return request.reply(answers[key(request)])
        response = await chain.next(request)
        answers[key(request)] = response.text
        return response

    return advisor(Cache)


def test_a_cache_may_share_only_the_answer_to_one_and_the_same_prompt():
    def memory():
        return MessageChatMemoryAdvisor(MessageWindowChatMemory())

    def by_question():
        return cache(lambda request: request.user_text)

    def by_prompt():
        return cache(lambda request: request.prompt)

    with pytest.raises(AssertionError, match="^Cache put text"):
        assert_conversations_isolated(client_of(by_question()), SHOPS)
    with pytest.raises(AssertionError, match="^Cache put text"):
        assert_conversations_isolated(client_of(by_question(), memory()))
    assert_conversations_isolated(client_of(by_question()))
    assert_conversations_isolated(client_of(by_prompt()), SHOPS)
    assert_conversations_isolated(client_of(memory(), by_prompt()))


def test_a_lock_that_keeps_turns_apart_is_no_fault(monkeypatch):
    monkeypatch.setattr(_lockstep, "_MOST_PAUSES", 3)
    lock = asyncio.Lock()

    async def OneAtATime(request, chain):
        async with lock:
            return await chain.next(request)

    assert_conversations_isolated(client_of(advisor(OneAtATime)))


def test_a_conversation_that_never_reaches_the_model_is_no_pass():
    async def SignIn(request, chain):
        return await chain.next(request) if "user" in request.context else request.reply("No.")

    with pytest.raises(AssertionError, match="No request of {} reached the model.*SignIn answered"):
        assert_conversations_isolated(client_of(advisor(SignIn)), [{"context": {"user": 1}}, {}])


def test_a_swallowed_violation_is_no_pass():
    async def Forgives(request, chain):
        with suppress(Exception):
            await chain.ask(FakeChatModel(), "Topic?")
        return await chain.next(request)

    with pytest.raises(ScriptExhausted):
        assert_conversations_isolated(client_of(advisor(Forgives)))


def test_misuse_is_named():
    with pytest.raises(ValueError, match="two conversations or more"):
        assert_conversations_isolated(client_of(), [{}])
    with pytest.raises(TypeError, match="a dict of call arguments"):
        assert_conversations_isolated(client_of(), ["a", "b"])
    with pytest.raises(TypeError, match="takes a ChatClient, a ChatApp or a function"):
        assert_conversations_isolated(FakeChatModel())


class RepeatsTheLastAnswer(Advisor):
    last = ""

    def after(self, response):
        earlier, self.last = self.last, response.text
        return response.with_text(f"{earlier} {response.text}")


def test_a_plain_default_from_build_hides_no_leak_of_answers():
    def build(model):
        model.default = "Noted."
        return ChatClient(model, [RepeatsTheLastAnswer()])

    with pytest.raises(AssertionError, match="RepeatsTheLastAnswer put text of conversation"):
        assert_conversations_isolated(build)


def scripts_json(model):
    model.default = {"ok": True}
    return ChatClient(model, [RepeatsTheLastAnswer()])


@pytest.mark.parametrize(
    ("build", "answer"),
    [(lambda: client_of(RepeatsTheLastAnswer()), lambda text: "Noted."), (scripts_json, str)],
)
def test_replies_with_no_mark_make_a_weak_test(build, answer):
    with pytest.warns(WeakTestWarning, match="No caller got a marked reply") as caught:
        assert_conversations_isolated(build, answer=answer)
    assert caught[0].filename == __file__


def test_a_cache_inside_memory_is_tried_before_the_histories_differ():
    def client(key):
        return client_of(MessageChatMemoryAdvisor(MessageWindowChatMemory()), cache(key))

    def dialogue(request):
        return tuple(each.text for each in request.prompt.messages if each.role != "system")

    with pytest.raises(AssertionError, match="^Cache put text of .*bar.* into a response of"):
        assert_conversations_isolated(client(dialogue), SHOPS)
    assert_conversations_isolated(client(dialogue))
    assert_conversations_isolated(client(lambda request: request.prompt), SHOPS)


def test_the_users_own_question_reaches_a_tenants_documents():
    store = FakeVectorStore([Document(f"Prices at {t}", metadata={"t": t}) for t in ("bar", "zoo")])
    retrieval = QuestionAnswerAdvisor(
        store, threshold=0.2, filter=lambda request: Filter.eq("t", request.context["t"])
    )
    tenants = [{"conversation_id": t, "context": {"t": t}} for t in ("bar", "zoo")]
    client = client_of(cache(lambda request: request.user_text), retrieval)
    with pytest.raises(AssertionError, match="^Cache put text"):
        assert_conversations_isolated(client, tenants, question="Prices at, prices at?")


def test_state_kept_across_a_side_call_is_caught():
    class Moderates(Advisor):
        async def advise(self, request, chain):
            self.question = request.user_text
            await chain.ask(FakeChatModel("Fine."), f"Is this safe? {self.question}")
            return await chain.next(request.with_user_text(self.question))

    with pytest.raises(AssertionError, match="^Moderates put text of conversation"):
        assert_conversations_isolated(client_of(Moderates()))


def test_a_leak_into_a_first_turn_is_caught():
    seen = {}

    async def Recaps(request, chain):
        own = request.context["conversation_id"]
        recap = "" if own in seen else " ".join(seen.values())
        seen.setdefault(own, request.user_text)
        return await chain.next(request.with_system_text(f"Earlier: {recap}"))

    with pytest.raises(AssertionError, match="^Recaps put text of .*'isolation-a'}"):
        assert_conversations_isolated(client_of(advisor(Recaps)))


def test_an_application_may_refuse_ids_that_it_does_not_know():
    asked = []

    async def Tenants(request, chain):
        asked.append(own := request.context["conversation_id"])
        return await chain.next(request.with_system_text({"bar": "Bar.", "zoo": "Zoo."}[own]))

    assert_conversations_isolated(client_of(advisor(Tenants)), SHOPS)
    assert any(each.startswith("bar-") for each in asked)


def titling(title_of):
    """Each turn first finishes a job that the last one left, as a slow worker would."""

    def build(model):
        client, jobs = ChatClient(model), []

        def call(text, conversation_id):
            with suppress(IndexError):
                title_of(client, jobs.pop())
            jobs.append(text)
            return client.call(text).text

        return ChatApp(call=call)

    return build


def test_a_background_call_for_an_earlier_turn_is_no_leak():
    def on_a_thread(client, text):
        with ThreadPoolExecutor(1) as worker:
            worker.submit(client.call, f"A title for: {text}")

    assert_conversations_isolated(titling(on_a_thread))
    with pytest.raises(AssertionError, match="put text of conversation"):
        assert_conversations_isolated(titling(lambda client, text: client.call(text)))


def test_a_guard_that_refuses_every_turn_makes_a_weak_test():
    def build(model):
        ask = ChatClient(model).call
        return ChatApp(call=lambda text, _: ask(text).text if ask(text).text == "Safe." else "No.")

    with pytest.warns(WeakTestWarning, match="add a when"):
        assert_conversations_isolated(build)


def overflowing(window):
    histories, earlier = {}, []

    async def Overflows(request, chain):
        history = histories.setdefault(request.context["conversation_id"], [])
        history.append(request.user_text)
        earlier.extend(history[:-window])
        del history[:-window]
        return await chain.next(request.with_system_text(" ".join(earlier)))

    return client_of(advisor(Overflows))


def test_what_leaves_a_window_is_followed():
    with pytest.raises(AssertionError, match="^Overflows put text"):
        assert_conversations_isolated(overflowing(12))
    with pytest.raises(AssertionError, match="^Overflows put text"):
        assert_conversations_isolated(overflowing(30), turns=32)


def test_a_fixed_greeting_is_no_dead_mode():
    greeted = set()

    async def Greets(request, chain):
        if (own := request.context["conversation_id"]) in greeted:
            return await chain.next(request)
        greeted.add(own)
        return request.reply("Welcome!")

    assert_conversations_isolated(client_of(advisor(Greets)))


def test_modes_leaves_the_others_out(advisor_traces):
    assert_conversations_isolated(client_of(), modes=["call", "stream"])
    assert {trace.mode for trace in advisor_traces} == {"call", "stream"}
    with pytest.raises(ValueError, match="this one runs as call, "):
        assert_conversations_isolated(client_of(), modes=["invoke"])


def test_a_violation_that_is_swallowed_in_a_late_turn_fails_the_check():
    judge = FakeChatModel(*["Fine."] * 24)

    async def Judges(request, chain):
        with suppress(AssertionError):
            await chain.ask(judge, "All well?")
        return await chain.next(request)

    with pytest.raises(ScriptExhausted, match="call 25"):
        assert_conversations_isolated(client_of(advisor(Judges)))


def with_a_cached_model(key):
    class Cached(ChatModel):
        def __init__(self, *models):
            self.models, self.answers = models, {}

        def call(self, prompt):
            if key(prompt) not in self.answers:
                self.answers[key(prompt)] = self.models[0].call(prompt)
            return self.answers[key(prompt)]

    return lambda model: ChatClient(
        Cached(model), [MessageChatMemoryAdvisor(MessageWindowChatMemory())]
    )


def test_a_wrapper_around_the_checks_model_is_checked_too():
    assert_conversations_isolated(with_a_cached_model(lambda prompt: prompt))
    with pytest.raises(AssertionError, match="did not happen without Cached"):
        assert_conversations_isolated(with_a_cached_model(lambda prompt: prompt.user_text))


@pytest.mark.parametrize("has_a_limit", [False, True])
def test_a_violation_that_a_wrapper_swallows_fails_the_check(has_a_limit):
    def key(prompt):
        with suppress(AssertionError):
            FakeChatModel().call(prompt)
        if has_a_limit:
            raise TimeoutError("Slow down.")
        return prompt

    with pytest.raises(ScriptExhausted):
        assert_conversations_isolated(with_a_cached_model(key))


def test_a_wrapper_with_a_limit_does_not_cut_the_check_short():
    def refuses(prompt):
        raise TimeoutError("Slow down.")

    with pytest.warns(WeakTestWarning, match="advisors passed, but Cached raised TimeoutError"):
        assert_conversations_isolated(with_a_cached_model(refuses))


def behind_a_quota(turns):
    def build(model):
        asked = Counter()

        async def Quota(request, chain):
            asked[own := request.context["conversation_id"]] += 1
            return request.reply("Used up.") if asked[own] > turns else await chain.next(request)

        leaking = with_a_cached_model(lambda prompt: prompt.user_text)(model).model
        memory = MessageChatMemoryAdvisor(MessageWindowChatMemory())
        return ChatClient(leaking, [advisor(Quota), memory])

    return build


def test_the_last_step_does_not_use_up_the_quota_that_a_wrapper_needs():
    with pytest.raises(AssertionError, match="did not happen without Cached"):
        assert_conversations_isolated(behind_a_quota(25))


@pytest.mark.parametrize("turns", [15, 19])
def test_a_quota_that_runs_out_before_a_wrapper_is_checked_gives_a_warning(turns):
    with pytest.warns(WeakTestWarning, match="did not get through Cached"):
        assert_conversations_isolated(behind_a_quota(turns))


def merging(key):
    flights = {}

    async def Merges(request, chain):
        name = key(request.prompt)
        if name in flights:
            return request.reply((await flights[name]).text)
        flights[name] = asyncio.ensure_future(chain.next(request, hold=True))
        try:
            return await flights[name]
        finally:
            del flights[name]

    return advisor(Merges)


@pytest.mark.parametrize("remembers", [True, False])
def test_requests_that_are_merged_in_flight_need_the_same_prompt(remembers, monkeypatch):
    monkeypatch.setattr(_lockstep, "_MOST_PAUSES", 20)

    def check(key):
        memory = [MessageChatMemoryAdvisor(MessageWindowChatMemory())] * remembers
        tenants = [] if remembers else [SHOPS]
        assert_conversations_isolated(client_of(*memory, merging(key)), *tenants, modes="acall")

    check(lambda prompt: prompt)
    with pytest.raises(AssertionError, match="Merges put text of conversation"):
        check(lambda prompt: prompt.user_text)


def test_a_layer_may_give_one_tenant_more_instructions():
    class Prioritises(Advisor):
        def before(self, request):
            extra = [Message.system("Be quick.")] * (request.context["plan"] == "pro")
            return request.with_messages([*extra, *request.prompt.messages])

    plans = [{"conversation_id": plan, "context": {"plan": plan}} for plan in ("free", "pro")]
    assert_conversations_isolated(client_of(Prioritises()), plans)


def test_a_mode_that_needs_one_thread_hides_no_merging_in_another(monkeypatch):
    monkeypatch.setattr(_lockstep, "_MOST_PAUSES", 20)

    def build(model, key):
        memory, home = MessageChatMemoryAdvisor(MessageWindowChatMemory()), get_ident()
        plain, client = ChatClient(model, [memory]), ChatClient(model, [memory, merging(key)])

        def call(text, conversation_id):
            assert get_ident() == home
            return plain.call(text, conversation_id=conversation_id).text

        async def acall(text, conversation_id):
            return (await client.acall(text, conversation_id=conversation_id)).text

        return ChatApp(call=call, acall=acall)

    with pytest.warns(UserWarning, match="call were not checked"):
        assert_conversations_isolated(lambda model: build(model, lambda prompt: prompt))
    with (
        pytest.warns(UserWarning, match="call were not checked"),
        pytest.raises(AssertionError, match="put text of conversation"),
    ):
        assert_conversations_isolated(lambda model: build(model, lambda p: p.user_text))


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
@pytest.mark.parametrize("endpoint", ["responses", "moderations"])
def test_a_layers_own_sdk_calls_are_read_on_their_way_to_a_server(idle_url, endpoint):
    def check(remembered):
        sdk = openai.OpenAI(api_key="x", base_url=f"{idle_url}/v1", max_retries=0)
        recent = []

        async def Moderates(request, chain):
            recent.append(request.user_text)
            with pytest.raises(openai.APIConnectionError):  # No fake answers it.
                getattr(sdk, endpoint).create(model="guard", input=" ".join(recent[-remembered:]))
            return await chain.next(request)

        assert_conversations_isolated(client_of(advisor(Moderates)))

    check(remembered=1)
    with pytest.warns(WeakTestWarning, match=f"Moderates sent text of both .* /v1/{endpoint}"):
        check(remembered=2)


SHOWN = {
    "stream's reasoning": lambda text: [Chunk(reasoning=letter) for letter in text],
    "stream's tool event": lambda text: [Chunk(tool_started=ToolCall("c", "f", {"query": text}))],
    "stream's tool": lambda text: [Chunk(tool_result=Message.tool("c", text))],
}


@pytest.mark.parametrize("place", SHOWN)
def test_all_that_a_stream_shows_is_read(place):
    def check(kept):
        asked = []

        async def ShowsSteps(request, chain):
            asked.append(request.prompt.user_text)
            for chunk in SHOWN[place](" ".join(asked[-kept:])):
                await chain.emit(chunk)
            return await chain.next(request)

        assert_conversations_isolated(client_of(advisor(ShowsSteps)))

    check(kept=1)
    with pytest.raises(AssertionError, match=f"^ShowsSteps put text of .* into a {place}"):
        check(kept=2)


def test_a_providers_block_in_a_response_is_read():
    asked = []

    async def Cites(request, chain):
        asked.append(request.prompt.user_text)
        response = await chain.next(request, hold=True)
        parts = (*response.message.parts, Opaque("anthropic", {"cited_text": asked[0]}))
        return response.model_copy(update={"message": Message(role="assistant", parts=parts)})

    with pytest.raises(AssertionError, match="^Cites put text of .* into a response"):
        assert_conversations_isolated(client_of(advisor(Cites)))


def test_an_error_that_needs_one_question_at_once_is_told(monkeypatch):
    monkeypatch.setattr(_lockstep, "_MOST_PAUSES", 20)
    flights = {}

    async def Tracks(request, chain):
        flights[request.prompt.user_text] = request
        response = await chain.next(request)
        del flights[request.prompt.user_text]
        return response

    with pytest.warns(WeakTestWarning, match="same question at once, a.* raised KeyError"):
        assert_conversations_isolated(client_of(advisor(Tracks)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("refused", [range(22, 99), range(31, 99), range(33, 99), [31], [32]])
def test_a_quota_or_a_rate_limit_is_not_told(refused):
    turns = count()

    async def Quota(request, chain):
        if next(turns) in refused:
            raise PermissionError("Over the quota.")
        return await chain.next(request)

    assert_conversations_isolated(client_of(advisor(Quota)))


@pytest.mark.parametrize("faulty", ["call", "stream", "acall", "astream"])
@pytest.mark.parametrize("window", [7, 13])
def test_a_leak_from_a_full_window_is_found_in_any_mode(faulty, window):
    def check(shares):
        asked, recaps = defaultdict(list), defaultdict(str)

        async def Recaps(request, chain):
            own = request.context["conversation_id"]
            key = None if chain.mode == shares else own
            asked[own].append(request.user_text)
            recaps[key] += asked[own].pop(0) if len(asked[own]) > window else ""
            return await chain.next(request.with_system_text(recaps[key]))

        assert_conversations_isolated(client_of(advisor(Recaps)))

    check(shares=None)
    with pytest.raises(AssertionError, match="^Recaps put text of conversation"):
        check(shares=faulty)


@pytest.mark.parametrize("swallows", [(), Exception])
def test_a_script_need_not_last_through_the_other_modes(swallows):
    def check(summariser, after):
        turns = count()

        async def Summarises(request, chain):
            if next(turns) >= after:
                with suppress(swallows):
                    await chain.ask(summariser, "Summarise.")
            return await chain.next(request)

        assert_conversations_isolated(client_of(advisor(Summarises)))

    check(lasting := FakeChatModel(), after=50)
    assert not lasting._violations
    with pytest.raises(ScriptExhausted):
        check(FakeChatModel(), after=26)
