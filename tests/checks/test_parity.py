import json
from collections import defaultdict
from contextlib import nullcontext
from copy import deepcopy
from itertools import count

import openai
import pytest

from pytest_advisors import (
    Advisor,
    CallAdvisor,
    ChatApp,
    ChatClient,
    ChatModel,
    Chunk,
    FakeChatModel,
    FakeTools,
    FakeVectorStore,
    Media,
    Message,
    MessageWindowChatMemory,
    ModelError,
    Opaque,
    Prompt,
    Reasoning,
    SafeGuardAdvisor,
    ScriptExhausted,
    StreamAdvisor,
    Tool,
    ToolCallingAdvisor,
    Usage,
    WeakTestWarning,
    When,
    assert_stream_parity,
    failure,
    reference_chain,
    reply,
    tool,
    tool_call,
)
from tests.support import BlockingShout, LeakyRedact, Pass, Redact, Shout, StreamOnly, advisor

TOOL_ROUND = reply("Looking. ", tool_calls=tool_call("f")), "The secret is out."


def building(*advisors, replies=TOOL_ROUND[1:]):
    def build():
        tools = [FakeTools().add("f")]
        return ChatClient(FakeChatModel(*replies), [Pass(), *advisors, Pass()], tools=tools)

    return build


def test_the_reference_chain_has_parity():
    def build():
        chain = reference_chain(
            blocked=["password"],
            memory=MessageWindowChatMemory(),
            store=FakeVectorStore(["A document."]),
            tools=[FakeTools().add("f")],
            judge=FakeChatModel({"score": 0}, default={"score": 1}),
        )
        return ChatClient(FakeChatModel(*TOOL_ROUND, "Better.", failure(), "Bye."), chain)

    assert_stream_parity(build, "Hi", "password", "Fail", "Bye", conversation_id="c")


@pytest.mark.parametrize("sound", [Pass(), Redact(), Shout(), BlockingShout()], ids=repr)
def test_a_preamble_may_precede_the_answer(sound):
    assert_stream_parity(building(sound, replies=TOOL_ROUND), "Hi")


def test_a_key_that_differs_in_every_run_is_left_out():
    ids = count()

    async def RequestId(request, chain):
        return await chain.next(request.with_context(request_id=next(ids)))

    assert_stream_parity(building(advisor(RequestId)), "Hi")


async def Prompting(request, chain):
    return await chain.next(request.with_system_text("x" * 200 + chain.mode))


async def Noting(request, chain):
    return (await chain.next(request)).with_context(is_async=chain.mode.startswith("a"))


async def Billing(request, chain):
    response = await chain.next(request)
    return response.with_usage(Usage()) if chain.mode == "astream" else response


async def Crashing(request, chain):
    return await chain.next(request) if chain.mode == "call" else {}["missing"]


async def Chatty(request, chain):
    await chain.emit("Thinking… ")
    return await chain.next(request)


@pytest.mark.parametrize(
    ("faulty", "message"),
    [
        (LeakyRedact(), "stream part at LeakyRedact.*The text that the caller received"),
        (StreamOnly(), "stream part at StreamOnly.*The advisors that ran.*skipped in call"),
        (
            advisor(Prompting),
            "stream part at Prompting.*The prompt of model call 1.*'…x+stream.*a different request",
        ),
        (advisor(Noting), "acall part at Noting.*Context key 'is_async'"),
        (advisor(Billing), "astream part at Billing.*The usage"),
        (advisor(Crashing), "stream part at Crashing.*The error raised.*KeyError"),
        (advisor(Chatty), "stream part at Chatty.*The text that the caller received"),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
@pytest.mark.parametrize("replies", [TOOL_ROUND[1:], TOOL_ROUND], ids=["plain", "after a tool"])
def test_the_advisor_where_modes_part_is_named(faulty, message, replies):
    with pytest.raises(AssertionError, match=f"(?s)^call and {message}"):
        assert_stream_parity(building(faulty, replies=replies), "Hi")


def test_state_shared_between_builds_is_not_blamed_on_a_mode():
    model = FakeChatModel("once")
    with pytest.raises(AssertionError, match="Make the fakes, their script and any memory inside"):
        assert_stream_parity(lambda: ChatClient(model), "Hi")


def test_failing_alike_in_every_mode_is_no_pass():
    with pytest.raises(ScriptExhausted):
        assert_stream_parity(building(replies=[]), "Hi")


def test_misuse_is_named():
    with pytest.raises(TypeError, match="takes a function that builds"):
        assert_stream_parity(building()(), "Hi")
    with pytest.raises(TypeError, match="must return a ChatClient"):
        assert_stream_parity(FakeChatModel, "Hi")


def test_a_secret_cut_in_two_in_a_preamble_is_caught():
    async def ByChunk(request, chain):
        return await chain.next(
            request, on_chunk=lambda chunk: chain.emit(chunk.text.replace("secret", "***"))
        )

    replies = reply("With the secret now. ", tool_calls=tool_call("f")), "Done."
    with pytest.raises(AssertionError, match="cut after every character part at ByChunk"):
        assert_stream_parity(building(advisor(ByChunk), replies=replies), "Hi")


def test_an_error_in_on_chunk_is_not_blamed_on_the_steps_that_it_unwinds():
    async def Counts(request, chain):
        return await chain.next(
            request, on_chunk=lambda chunk: chunk.usage.total_tokens and chain.emit(chunk)
        )

    with pytest.raises(AssertionError, match="The error came from Counts"):
        assert_stream_parity(building(advisor(Counts), Shout()), "Hi")


def test_an_async_call_gets_no_allowance_for_a_preamble():
    class Prefixes(ChatClient):
        async def acall(self, text):
            response = await super().acall(text)
            return response.with_text(f"Looking. {response.text}")

    with pytest.raises(AssertionError, match="call and acall part"):
        assert_stream_parity(
            lambda: Prefixes(FakeChatModel(*TOOL_ROUND), tools=[FakeTools().add("f")]), "Hi"
        )


def test_a_model_call_that_only_one_mode_makes():
    async def Warms(request, chain):
        response = await chain.next(request)
        if chain.mode == "stream":
            await chain.next(request, hold=True)
        return response

    with pytest.raises(AssertionError, match="(?s)part at Warms.*model call 2:\n  call:   None"):
        assert_stream_parity(building(advisor(Warms), replies=["a", "a"]), "Hi")


RICH = Message(
    role="assistant",
    parts=[Reasoning("A secret plan."), Opaque("p", {"sign": 1}), "Here.", Media(url="cat")],
    metadata={"source": "model"},
)


def changing(**changes):
    async def Changes(request, chain):
        response = await chain.next(request, hold=True)
        if chain.mode == "astream":
            return response.model_copy(update={"message": RICH.model_copy(update=changes)})
        return response

    return advisor(Changes)


@pytest.mark.parametrize("sound", [Pass(), Redact(), Shout(), BlockingShout()], ids=repr)
def test_reasoning_and_parts_have_parity(sound):
    thinking = reply(reasoning="A tool.", tool_calls=tool_call("f"))
    assert_stream_parity(building(sound, replies=[thinking, RICH]), "Hi")


@pytest.mark.parametrize(
    ("changes", "what"),
    [
        ({"reasoning": ""}, "The response's reasoning"),
        ({"media": (Media(url="dog"),)}, r"media, at \[0\].url:\n  call:    'cat'"),
        ({"parts": RICH.parts[::-1]}, "The response's parts"),
        ({"metadata": {}}, "Metadata key 'source'"),
    ],
    ids=["reasoning", "media", "parts", "metadata"],
)
def test_all_of_a_reply_is_compared(changes, what):
    with pytest.raises(AssertionError, match=f"(?s)^call and astream part at Changes.*{what}"):
        assert_stream_parity(building(changing(**changes), replies=[RICH]), "Hi")


def test_reasoning_that_is_redacted_after_it_has_streamed_is_caught():
    async def Late(request, chain):
        response = await chain.next(request)
        message = response.message.model_copy(update={"reasoning": "A *** plan."})
        return response.model_copy(update={"message": message})

    with pytest.raises(AssertionError, match="(?s)part at Late.*The reasoning that the caller"):
        assert_stream_parity(building(advisor(Late), replies=[RICH]), "Hi")


@pytest.mark.parametrize(
    ("masked", "what"), [(ModelError("sk-1", 503), "status"), (ModelError("Later.", 401), "text")]
)
def test_an_errors_status_and_text_are_compared(masked, what):
    async def Masks(request, chain):
        try:
            return await chain.next(request)
        except ModelError as error:
            raise (masked if chain.mode == "call" else error) from None

    with pytest.raises(AssertionError, match=f"(?s)part at Masks.*The error's {what}"):
        assert_stream_parity(building(advisor(Masks), replies=[failure(401, "sk-1")]), "Hi")


@pytest.mark.parametrize("nothing", [None, "", [], {}])
def test_a_key_that_differs_in_every_run_must_not_be_empty(nothing):
    ids = count()

    async def Sources(request, chain):
        found = nothing if chain.mode == "stream" else [next(ids)]
        return (await chain.next(request)).with_context(sources=found)

    with pytest.raises(AssertionError, match="(?s)part at Sources.*'sources'"):
        assert_stream_parity(building(advisor(Sources)), "Hi")


def test_a_key_may_be_empty_in_some_runs_of_one_mode():
    ids = count()

    async def Sampled(request, chain):
        number = next(ids)
        return await chain.next(request.with_context(trace_id=None if number % 2 else number))

    assert_stream_parity(building(advisor(Sampled)), "Hi")


def test_a_tool_calls_arguments_are_cut_in_other_ways_too():
    def build(model):
        model.script(tool_call("order", items=[{"sku": "A"}, {"sku": "B"}]))

        def prompt(text):
            return Prompt(messages=[Message.user(text)], tools=[Tool(name="order")])

        def stream(text, conversation):
            for piece in (
                each for chunk in model.stream(prompt(text)) for each in chunk.tool_calls
            ):
                yield piece.arguments
                if piece.arguments.endswith("}"):
                    return

        def call(text, conversation):
            return json.dumps(model.call(prompt(text)).tool_calls[0].arguments)

        return ChatApp(call=call, stream=stream)

    with pytest.raises(AssertionError, match="stream with replies cut after every character"):
        assert_stream_parity(build, "Hi")


def test_a_key_that_differs_in_every_run_must_still_be_there():
    ids = count()

    async def RequestId(request, chain):
        new = {} if chain.mode == "stream" else {"request_id": next(ids)}
        return await chain.next(request.with_context(**new))

    with pytest.raises(AssertionError, match="(?s)part at RequestId.*'request_id'.*[(]absent"):
        assert_stream_parity(building(advisor(RequestId)), "Hi")


@pytest.mark.parametrize(
    ("model", "layer", "cause"),
    [
        (lambda: FakeChatModel("a"), SafeGuardAdvisor(["Hi"]), "SafeGuardAdvisor answered first"),
        (lambda: FakeChatModel("a"), When(lambda request: False, Pass()), "each was skipped"),
        (lambda: FakeChatModel("a") and FakeChatModel(default="b"), Pass(), "was used [(]'a'"),
    ],
)
def test_a_conversation_that_checks_nothing_is_no_pass(model, layer, cause):
    with pytest.raises(AssertionError, match=f"{cause}.*so parity checked nothing"):
        assert_stream_parity(lambda: ChatClient(model(), [layer]), "Hi")


def test_leftover_replies_are_warned_of():
    with pytest.warns(WeakTestWarning, match="left scripted replies unused: 'b'") as caught:
        assert_stream_parity(building(replies=["a", "b"]), "Hi")
    assert [each.filename for each in caught] == [__file__]


def test_a_guard_may_raise_by_design():
    async def Refuses(request, chain):
        if request.user_text == "password":
            raise PermissionError(f"Refused as case {next(cases)}.")
        return await chain.next(request)

    cases, build = count(), building(advisor(Refuses))
    assert_stream_parity(build, "password", "Hi", raises=PermissionError)
    with pytest.raises(PermissionError, match="pass raises=PermissionError"):
        assert_stream_parity(build, "password")
    with pytest.raises(AssertionError, match="No turn raised"):
        assert_stream_parity(build, "Hi", raises=PermissionError)
    with pytest.raises(TypeError, match="raises takes an exception class"):
        assert_stream_parity(build, "Hi", raises=True)


def test_modes_chooses_what_is_compared():
    assert_stream_parity(building(advisor(Noting)), "Hi", modes=["astream", "acall"])
    with pytest.raises(AssertionError, match="^acall and stream part at Noting"):
        assert_stream_parity(building(advisor(Noting)), "Hi", modes=["stream", "acall"])
    for modes, message in ((["acall"], "two modes to compare"), ("async", "modes has 'async'")):
        with pytest.raises(ValueError, match=message):
            assert_stream_parity(building(), "Hi", modes=modes)


def test_a_guard_that_raises_after_the_reply_was_streamed_is_named():
    def guard(hold):
        async def Guard(request, chain):
            await chain.next(request, hold=hold)
            raise PermissionError("It is a secret.")

        return building(advisor(Guard))

    assert_stream_parity(guard(hold=True), "Hi", raises=PermissionError)
    with pytest.raises(AssertionError, match=r"(?s)part at Guard.*secret is out.*after the whole"):
        assert_stream_parity(guard(hold=False), "Hi", raises=PermissionError)


@pytest.mark.parametrize(
    ("faulty", "modes", "fault"),
    [
        (LeakyRedact, ["stream", "astream"], "LeakyRedact changed or retried the reply"),
        (StreamOnly, ["call", "acall"], "StreamOnly was skipped: it has no advise_call"),
    ],
)
def test_a_fault_that_the_chosen_modes_share_is_no_pass(faulty, modes, fault):
    with pytest.raises(AssertionError, match=f"The modes agree, but in each of them {fault}"):
        assert_stream_parity(building(faulty()), "Hi", modes=modes)


def test_a_side_call_that_bypasses_the_chain_is_compared():
    class Moderates(CallAdvisor, StreamAdvisor):
        def __init__(self):
            self.moderator = FakeChatModel(default="Fine.")

        def advise_call(self, request, chain):
            self.moderator.call(request.prompt)
            return chain.next_call(request)

        def advise_stream(self, request, chain):
            yield from chain.next_stream(request)

    with pytest.raises(AssertionError, match="The prompt of a model call made outside the chain"):
        assert_stream_parity(lambda: ChatClient(FakeChatModel("ok"), [Moderates()]), "Hi")


def test_raises_exception_does_not_cover_an_accident():
    class Slips(Advisor):
        def before(self, request):
            return request.context["tenant"]

    def build():
        return ChatClient(FakeChatModel(), [Slips()])

    with pytest.raises(KeyError, match="pass raises=KeyError"):
        assert_stream_parity(build, "Hi", raises=Exception)
    assert_stream_parity(build, "Hi", raises=KeyError)


def test_a_tool_that_is_not_on_offer_makes_a_weak_test():
    with pytest.warns(WeakTestWarning, match="the tool 'f', but call 1 offers no tools") as caught:
        assert_stream_parity(lambda: ChatClient(FakeChatModel(tool_call("f"))), "Hi")
    assert [each.filename for each in caught] == [__file__]


def test_a_model_that_cannot_be_reached_is_no_pass():
    class Offline(ChatModel):
        def call(self, prompt):
            raise ModelError("Connection refused.")

    with pytest.raises(AssertionError, match="No turn reached a model: .*Connection refused"):
        assert_stream_parity(lambda: ChatClient(Offline()), "Hi")
    assert_stream_parity(lambda: ChatClient(FakeChatModel(ModelError("Dropped."))), "Hi")


def test_an_app_that_meets_no_fake_is_told_of_the_fixture(fake_model):
    def call(text, conversation_id):
        raise OSError("Refused")

    with pytest.raises(OSError, match="give the test fake_llm_api"):
        assert_stream_parity(ChatApp(call=call, stream=call), "Hi")


def test_turns_given_as_one_list_are_named_as_the_cause():
    with pytest.raises(TypeError, match="A list of texts was played as one turn"):
        assert_stream_parity(ChatClient, ["Hi", "More"])
    assert_stream_parity(ChatClient, [Message.system("Be brief."), Message.user("Hi")])


def test_a_pause_that_streams_lose_is_found():
    @tool(needs_approval=True)
    def pay(euros: int) -> str:
        return "Paid."

    class Rebuilds(Advisor):
        async def advise(self, request, chain):
            response = await chain.next(request)
            return (
                response.model_copy(update={"paused": None}) if "stream" in chain.mode else response
            )

    def build(*advisors):
        return ChatClient(FakeChatModel(tool_call("pay", euros=1)), advisors, tools=[pay])

    assert_stream_parity(lambda: build(Pass()), "Hi")
    with pytest.raises(AssertionError, match="(?s)part at Rebuilds.*paused for approval"):
        assert_stream_parity(lambda: build(Pass(), Rebuilds()), "Hi")


def moderated(asked):
    """Its guard asks a client of its own about `asked(mode)`, if anything."""
    moderator = ChatClient(FakeChatModel(default="safe"))

    class Moderates(Advisor):
        async def advise(self, request, chain):
            if text := asked(chain.mode):
                moderator.call(text)
            return await chain.next(request)

    return ChatClient(FakeChatModel("ok"), [Moderates()])


def test_a_client_that_is_asked_in_some_modes_only_is_doubted():
    with pytest.warns(WeakTestWarning, match="2 model calls in call, and 1 in stream.*question"):
        assert_stream_parity(lambda: moderated(lambda mode: "question" * ("call" in mode)), "Hi")


def test_such_a_client_may_be_asked_about_each_chunk():
    def build():
        moderator = ChatClient(FakeChatModel(default="safe"))

        class Moderates(Advisor):
            async def advise(self, request, chain):
                def checked(chunk):
                    moderator.call(f"Check: {chunk.text}")
                    return chunk

                return await chain.next(request, on_chunk=checked)

        return ChatClient(FakeChatModel("All is well. Really."), [Moderates()])

    with pytest.warns(WeakTestWarning, match="model calls in call"):
        assert_stream_parity(build, "Hi")


def test_a_clock_in_such_a_clients_prompt_may_tick_late():
    plays = count()
    assert_stream_parity(lambda: moderated(lambda mode: f"At {next(plays) // 5}"), "Hi")


def test_a_client_that_an_advisor_calls_by_itself_is_compared():
    def build():
        return moderated(lambda mode: "other" if "stream" in mode else "question")

    with pytest.raises(AssertionError, match=r"(?s)beside the chain.*reached a model.*question"):
        assert_stream_parity(build, "Hi")


@pytest.mark.parametrize("varies", [False, True])
def test_such_a_client_may_be_asked_alike_or_anew_each_time(varies):
    numbers = count(step=varies)
    assert_stream_parity(lambda: moderated(lambda mode: f"Case {next(numbers)}"), "Hi")


def test_what_a_model_of_ones_own_sends_on_is_compared():
    class Adapter(ChatModel):
        def __init__(self, inner):
            self.inner = inner

        def call(self, prompt):
            return self.inner.call(prompt)

        def stream(self, prompt):
            return self.inner.stream(Prompt(messages=prompt.messages[-1:]))

    def build():
        model = Adapter(FakeChatModel(reply("ok", usage=None)))
        return ChatClient(model, system="Never promise a refund.")

    with pytest.raises(AssertionError, match=r"(?s)reached a model.*Never promise"):
        assert_stream_parity(build, "Hi")


def indexing(url, request_for):
    class Indexes(Advisor):
        async def advise(self, request, chain):
            asked = {"model": "small", "input": "***"} | request_for("stream" in chain.mode)
            if asked["input"]:
                openai.OpenAI(base_url=f"{url}/v1").embeddings.create(**asked)
            return await chain.next(request)

    return lambda model: ChatClient(model, [Indexes()])


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ({"input": "swordfish"}, "Only stream sent 'swordfish' to small"),
        ({"model": "large"}, r"Only stream sent '\*+' to large"),
        ({"input": None}, r"Only call sent '\*+' to small [^.]*. Unless"),
        ({"dimensions": 8}, r"Only stream sent '\*+' to small \(8 dimensions"),
    ],
)
def test_other_embeddings_in_one_mode_are_doubted(idle_url, change, told):
    with pytest.warns(WeakTestWarning, match=told):
        assert_stream_parity(indexing(idle_url, lambda streams: change if streams else {}), "Hi")


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
@pytest.mark.parametrize("plays_per_tick", [1, 2, 100])
def test_what_is_embedded_may_hold_a_clock(idle_url, plays_per_tick):
    plays = count()
    build = indexing(idle_url, lambda _: {"input": f"At {next(plays) // plays_per_tick}"})
    assert_stream_parity(build, "Hi")


def test_an_id_in_one_embedded_text_hides_no_other(idle_url):
    ids = count()
    build = indexing(idle_url, lambda streams: {"input": [f"Id {next(ids)}", f"Is {streams}"]})
    with pytest.warns(WeakTestWarning, match="Only stream sent 'Is True'"):
        assert_stream_parity(build, "Hi")


def parsing(output_for):
    async def Parses(request, chain):
        response = await chain.next(request)
        return response.model_copy(update={"output": output_for("stream" in chain.mode)})

    return lambda model: ChatClient(model, [advisor(Parses)])


@pytest.mark.parametrize("outputs", [({"n": 1}, {"n": 2}), (object, None)])
def test_the_output_is_compared(outputs):
    with pytest.raises(AssertionError, match="The response's output"):
        assert_stream_parity(parsing(outputs.__getitem__), "Hi")


def test_an_output_may_be_new_each_time_but_not_missing():
    assert_stream_parity(parsing(lambda _: object()), "Hi")
    with pytest.raises(AssertionError, match="The response's output"):
        assert_stream_parity(parsing(lambda streams: None if streams else object()), "Hi")


@pytest.mark.parametrize("holds", [True, False])
def test_an_earlier_rounds_reasoning_excuses_no_more_of_the_last(holds):
    async def Hides(request, chain):
        response = await chain.next(request, hold=holds)
        message = response.message.model_copy(update={"reasoning": ""})
        return response.model_copy(update={"message": message})

    def build():
        asks = reply(tool_calls=tool_call("look"), reasoning="Look it up.")
        model = FakeChatModel(asks, reply("Shipped.", reasoning="The code is 42."))
        tools = ToolCallingAdvisor([Tool(name="look", function=lambda: "Found.")])
        return ChatClient(model, [advisor(Hides), tools])

    with nullcontext() if holds else pytest.raises(AssertionError, match="The reasoning that"):
        assert_stream_parity(build, "Hi")


def test_an_advisor_that_emits_what_its_response_lacks_is_blamed():
    async def ShowsSteps(request, chain):
        await chain.emit(Chunk(reasoning="Searching"))
        return await chain.next(request)

    with pytest.raises(AssertionError, match="What ShowsSteps emits reaches only a stream"):
        assert_stream_parity(building(advisor(ShowsSteps)), "Hi")


@pytest.mark.parametrize(
    ("given", "change"),
    [
        ({"legal": False}, lambda notes: notes.update(legal=True)),
        ([], lambda notes: notes.append("refunds.md")),
        (defaultdict(list), lambda notes: notes["tags"].append("legal")),
        (([], "fixed"), lambda notes: notes[0].append("legal")),
        ({"tags": set()}, lambda notes: notes["tags"].add("legal")),
    ],
)
def test_a_context_value_that_is_changed_in_place_is_compared(given, change):
    def check(modes):
        async def Notes(request, chain):
            if chain.mode in modes:
                change(request.context["notes"])
            return await chain.next(request)

        notes = deepcopy(given)
        assert_stream_parity(building(advisor(Notes)), "Hi", context={"notes": notes})
        return notes

    assert check(["call", "acall", "stream", "astream"]) != given
    with pytest.raises(AssertionError, match="Context key 'notes'"):
        check(["call", "acall"])


def noting(note):
    async def Notes(request, chain):
        note(request.context["notes"], chain.mode)
        return await chain.next(request)

    return building(advisor(Notes))


def test_a_change_in_place_that_the_last_play_puts_back_is_found():
    build = noting(lambda notes, mode: notes.update(legal=mode.endswith("call")))
    with pytest.raises(AssertionError, match="(?s)Context key 'notes'.*in place"):
        assert_stream_parity(build, "Hi", context={"notes": {"legal": False}})


def test_arguments_may_collect_times_or_hold_a_cycle():
    timed = noting(lambda notes, mode: notes.update(latency_ms=len(mode)))
    assert_stream_parity(timed, "Hi", context={"notes": {}})
    listed = noting(lambda notes, mode: notes.append({"step": "model", "took": len(mode)}))
    assert_stream_parity(listed, "Hi", context={"notes": []})
    tree = {"children": []}
    tree["children"].append({"parent": tree})
    assert_stream_parity(noting(lambda notes, mode: None), "Hi", context={"notes": tree})
