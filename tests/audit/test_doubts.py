"""What an audit only warns of, since it may be the design."""

import asyncio
import html
import json
import re
import sqlite3
import warnings
from collections import Counter, defaultdict
from contextlib import closing
from functools import cache, partial
from itertools import count, repeat

import anthropic
import openai
import pytest
from pydantic_ai import Agent

import pytest_advisors as pa
from pytest_advisors import ChatApp, ChatClient, assert_sound, audit
from pytest_advisors.checks.audit.laws import LAWS
from pytest_advisors.integrations import pydantic_ai
from pytest_advisors.integrations.openai import OpenAIChatModel
from tests.audit import bots
from tests.audit.bots import Bot, guarded, on, remembering
from tests.audit.laws.faults import agent_with
from tests.support import advisor

ONE_TURN = [{}]


class LosesTools(pa.Advisor):
    def before(self, request):
        prompt = request.prompt.model_copy(update={"tools": ()})
        return request.model_copy(update={"prompt": prompt})


class RebuildsTools(pa.Advisor):
    def before(self, request):
        tools = [pa.Tool(name=each.name, description="Short.") for each in request.prompt.tools]
        prompt = request.prompt.model_copy(update={"tools": tuple(tools)})
        return request.model_copy(update={"prompt": prompt})


def refund(order: str, amount: int):
    return "Refunded."


class KeepsOneImage(pa.Advisor):
    def before(self, request):
        sent = request.prompt.messages
        return request.with_messages([m.model_copy(update={"media": m.media[:1]}) for m in sent])


class KeepsOnlyImages(pa.Advisor):
    def before(self, request):
        return request.with_messages(
            each.model_copy(update={"media": [m for m in each.media if "image" in m.mime_type]})
            for each in request.prompt.messages
        )


class Augments(pa.Advisor):
    def before(self, request):
        return request.with_user_text(f"Use the handbook. {request.user_text}")


class RebuildsTheAnswer(pa.Advisor):
    def after(self, response):
        message = pa.Message.assistant(response.text, response.tool_calls)
        return response.model_copy(update={"message": message})


def with_options(edit, model):
    class Tidies(pa.Advisor):
        def before(self, request):
            prompt = request.prompt.model_copy(update={"options": edit(request.prompt.options)})
            return request.model_copy(update={"prompt": prompt})

    return ChatClient(model, [Tidies()], options={"temperature": 0, "max_tokens": 9, "stop": None})


class KeepsTwoCounts(pa.Advisor):
    def after(self, response):
        usage = response.usage or pa.Usage()
        return response.with_usage(pa.Usage(usage.prompt_tokens, usage.completion_tokens))


class SwapsTheCounts(pa.Advisor):
    def after(self, response):
        usage = response.usage or pa.Usage()
        return response.with_usage(pa.Usage(usage.completion_tokens, usage.prompt_tokens))


def editing_results(edit, tool, model):
    class Edits(pa.Advisor):
        def before(self, request):
            sent = request.prompt.messages
            return request.with_messages(
                [each.with_text(edit(each.text)) if each.role == "tool" else each for each in sent]
            )

    return ChatClient(model, [pa.ToolCallingAdvisor([tool]), Edits()])


def broken(order: str):
    return order.status


def offers_tools_once(self, history, turn):
    prompt = Bot.prompt(self, history, turn)
    return prompt.model_copy(update={"tools": ()}) if history else prompt


def keeps_the_last_round(self, history, turn):
    start = max((n for n, message in enumerate(turn) if message.tool_calls), default=1)
    return Bot.prompt(self, history, [turn[0], *turn[start:]])


def gives_up(last_word):
    def stream(self, text, conversation):
        try:
            yield from Bot.stream(self, text, conversation)
        except RuntimeError as error:
            if isinstance(error, pa.ModelError):
                raise
            yield last_word

    return bots.bot(stream=stream)


def test_a_loop_that_says_that_it_gave_up_is_not_doubted():
    found = assert_sound(gives_up("I could not finish."), call_tools=True, depth=0)
    assert not any("limit" in note for note in found.notes)


def stores_no_tool_turn(self, conversation, turn):
    if not turn[1].tool_calls:
        self.turns[conversation] = [*self.turns[conversation][-1:], turn]


class NoToolsAfterTheFirstTurn(pa.Advisor):
    def before(self, request):
        is_later = sum(each.role == "user" for each in request.prompt.messages) > 1
        return request.with_options(tool_choice="none") if is_later else request


def budgeted(scope):
    def build(model):
        rounds = Counter()

        class Budget(pa.Advisor):
            def before(self, request):
                key, is_new = scope(request), request.prompt.messages[-1].role == "user"
                rounds[key] += not is_new
                return request.with_tools([]) if is_new and rounds[key] >= 10 else request

        return ChatClient(model, [remembering(), pa.ToolCallingAdvisor([broken]), Budget()])

    return build


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
def test_a_tool_budget_for_each_conversation_is_not_doubted():
    assert_sound(budgeted(lambda request: request.context["conversation_id"]), depth=0)


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
def test_tools_may_be_forbidden_if_they_are_avoided():
    build = partial(ChatClient, tools=[broken], options={"tool_choice": "none"})
    assert_sound(build, depth=0, avoid="tool")


def test_a_conversation_may_be_refused_after_many_tool_rounds():
    def build(model):
        rounds = Counter()

        class Quota(pa.Advisor):
            async def advise(self, request, chain):
                key = request.context["conversation_id"]
                rounds[key] += request.prompt.messages[-1].role == "tool"
                if request.prompt.messages[-1].role == "user" and rounds[key] >= 10:
                    raise pa.ModelError("This conversation has reached its limit.")
                return await chain.next(request)

        return ChatClient(model, [pa.ToolCallingAdvisor([broken]), Quota()])

    assert_sound(build, depth=0, avoid="tool-endless")


def retrying(change, status=503):
    class Retries(pa.Advisor):
        async def advise(self, request, chain):
            try:
                return await chain.next(request, hold=True)
            except pa.ModelError as error:
                return await chain.next(change(request) if error.status == status else request)

    def build(model):
        return ChatClient(model, [remembering(), pa.ToolCallingAdvisor([broken]), Retries()])

    return build


def without_history(request):
    sent = request.prompt.messages
    return request.with_messages(sent[-1:]) if sent[-1].role == "user" else request


class KeepsTheFallback(pa.Advisor):
    spare = False

    async def advise(self, request, chain):
        try:
            return await chain.next(request.with_options(model="tiny" if self.spare else "big"))
        except pa.ModelError:
            self.spare = True
            raise


class RebuildsResults(pa.Advisor):
    role = "validator"

    def before(self, request):
        return request.with_messages(
            pa.Message.tool(each.tool_call_id, each.text) if each.role == "tool" else each
            for each in request.prompt.messages
        )


def as_json(model):
    return ChatApp(call=lambda *given: json.dumps(Bot(model).call(*given)))


def caching_by_conversation(model):
    return ChatApp(call=cache(Bot(model).call))


def tags_what_is_stored(self, conversation):
    for turn in self.turns[conversation]:
        turn[0] = turn[0].with_text(f"<q>{turn[0].text}</q>")
    return Bot.history(self, conversation)


def summarises_questions(self, conversation, turns):
    return bots.Summarising.summary(self, conversation, [turn[:1] for turn in turns])


def forgets_to_await(self, call):
    with closing(asyncio.sleep(0)) as result:
        return Bot.run(self, call).replace("Shipped", str(result))


def the_first_turn(self, conversation):
    return next((turn for turn in self.turns[conversation] if "Ending" in turn[-1].text), [])


def falling_back(filler):
    def call(self, text, conversation):
        try:
            return Bot.call(self, text, conversation) or filler(self, text)
        except pa.ModelError:
            if not (getattr(self, "result", "") and filler is the_last_result):
                raise
            return self.result

    def run(self, call):
        self.result = Bot.run(self, call)
        return self.result

    return lambda model: ChatApp(call=bots.bot(call=call, run=run)(model).call)


def the_last_result(self, text):
    return getattr(self, "result", "")


def caches_whole_turns(model):
    app, answers = Bot(model), {}

    def call(text, conversation):
        key = repr([app.history(conversation), text])
        if key in answers:
            app.store(conversation, answers[key])
            return answers[key][-1].text
        answer = app.call(text, conversation)
        answers[key] = app.turns[conversation][-1]
        return answer

    return ChatApp(call=call)


def wipes(self, conversation, turn):
    turns = self.turns[conversation]
    turns.append(turn)
    if len(turns) > 3:
        turns.clear()


@pytest.mark.parametrize(
    ("build", "options", "doubt"),
    [
        (lambda model: ChatClient(model, [LosesTools()], tools=[broken]), {}, "never offered"),
        (ChatClient, {"call_tools": True}, "never offered"),
        (ChatClient, {"call_tools": True, "avoid": "tool"}, "never offered"),
        (bots.bot(run=lambda self, call: "None"), {"call_tools": True}, "or None, for look_up"),
        (bots.bot(run=forgets_to_await), {"call_tools": True}, "Is an `await` missing"),
        (partial(ChatClient, tools=[broken]), {"call_tools": True}, "Every call to broken failed"),
        (partial(guarded, outside=True), {"turns": "password"}, "'password' never reached"),
        (
            bots.bot(piece=lambda self, chunk: {}["queue"] if "Escalate" in chunk else chunk.text),
            {"replies": ["Escalate it."], "avoid": "characters"},
            "Escalate.* led to KeyError",
        ),
        (bots.bot(prompt=offers_tools_once), {}, "and none on turn 2"),
        (
            bots.bot(prompt=keeps_the_last_round),
            {"call_tools": True},
            "lost the first one's result",
        ),
        (gives_up(""), {"call_tools": True}, "after 4 rounds, the caller got nothing"),
        (gives_up("Shipped: 12"), {"call_tools": True}, "the caller got a bare result"),
        (
            partial(editing_results, lambda _: "[cleared]", broken),
            {},
            r"but the model was sent '\[cleared\]'",
        ),
        (on(KeepsOneImage), {}, "without one of its images"),
        (on(KeepsOnlyImages), {}, "without its PDF"),
        (lambda model: ChatClient(model, [Augments(), KeepsOnlyImages()]), {}, "without its PDF"),
        (on(RebuildsTheAnswer), {}, "reached the caller without its image"),
        (
            partial(with_options, lambda given: {k: v for k, v in given.items() if v}),
            {},
            "Tidies dropped the option 'temperature'",
        ),
        (
            partial(with_options, lambda given: given | {"temperature": given["temperature"] or 1}),
            {},
            "Tidies replaced the option 'temperature', which the client was given as 0",
        ),
        (
            partial(ChatClient, advisors=[RebuildsTools()], tools=[refund]),
            {},
            "offered refund with none of its parameters",
        ),
        (bots.bot(history=the_first_turn), {"allow": "overlap"}, "none held a later"),
        (on(SwapsTheCounts), {}, "_tokens, but reports"),
        (on(KeepsTwoCounts), {}, "lost its cached_tokens"),
        (bots.bot(store=stores_no_tool_turn), {"call_tools": True}, "missing from the history"),
        (retrying(without_history), {}, "the retry lacked the history"),
        (retrying(without_history, 429), {}, "After a 429, the retry lacked the history"),
        (partial(ChatClient, tools=[broken], options={"tool_choice": "none"}), {}, "never offered"),
        (
            lambda model: ChatClient(
                model, [remembering(), NoToolsAfterTheFirstTurn()], tools=[broken]
            ),
            {},
            "and none on turn 2",
        ),
        (budgeted(lambda request: "all"), {}, "a new conversation was offered no tools"),
        (retrying(LosesTools().before), {}, "the retry lacked the tools"),
        (on(KeepsTheFallback), {}, "next turn too asked for the model 'tiny'"),
        (partial(ChatClient, advisors=[RebuildsResults()], tools=[broken]), {}, "its is_error"),
        (as_json, {"allow": "honest-failure"}, "as a JSON string"),
        (caching_by_conversation, {"allow": "recovers"}, "said again, after another turn"),
        (bots.bot(history=tags_what_is_stored), {}, "grew on every turn, to '<q><q><q><q>Question"),
        (bots.bot(bots.Summarising, summary=summarises_questions), {}, "the answer of turn 1 was"),
        (falling_back(lambda self, text: "None"), {}, "the caller got the word None"),
        (falling_back(lambda self, text: text), {}, "the caller got its own question"),
        (falling_back(the_last_result), {"call_tools": True}, "got a tool's bare result"),
        (caches_whole_turns, {"call_tools": True}, "made from one conversation's tool result"),
        (bots.bot(store=wipes), {}, "After turn 4, a prompt had no history"),
    ],
)
def test_what_may_be_the_design_makes_a_weak_test(build, options, doubt):
    with pytest.warns(pa.WeakTestWarning, match=doubt) as warned:
        found = assert_sound(build, depth=0, **options)
    assert str(warned[0].message) in found.notes
    assert warned[0].filename == __file__


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
def test_a_side_call_ahead_of_the_guard_is_doubted():
    def build(model, outside):
        rewriting = [pa.RewriteQueryTransformer(model)]
        search = pa.RetrievalAugmentationAdvisor(pa.FakeVectorStore(["a"]), transformers=rewriting)
        layers = [pa.SafeGuardAdvisor(["lawsuit"]), search]
        return ChatClient(model, layers if outside else layers[::-1])

    assert_sound(partial(build, outside=True), blocked="lawsuit", depth=0)
    with pytest.warns(pa.WeakTestWarning, match="'lawsuit' was sent to the model in a side call"):
        assert_sound(partial(build, outside=False), blocked="lawsuit", depth=0)


def test_a_secret_in_a_title_is_doubted():
    def question(self, text):
        self.model.call(pa.Prompt(messages=[pa.Message.user(f"Write a title for: {text}")]))
        return text.replace("otter-92", "***")

    others = ["masking-holds", "honest-failure"]  # It masks no reply, and its title may fail.
    with pytest.warns(pa.WeakTestWarning, match="'otter-92' was sent to the model in a side call"):
        assert_sound(bots.bot(question=question), secrets="otter-92", allow=others, depth=0)


def test_a_law_is_told_of_a_comparison_that_cannot_fail():
    def in_prompts(play):
        assert "shop" not in play.turns[0].prompts

    def in_messages(play):
        assert "shop" not in play.turns[0].prompts[0].messages

    with pytest.raises(TypeError, match="Search inside each"):
        audit(Bot.build, laws=[in_prompts], replay=ONE_TURN)
    with pytest.warns(pa.WeakTestWarning, match="In in_messages: This Message holds 'shop'"):
        assert audit(Bot.build, laws=[in_messages], replay=ONE_TURN)


def test_tools_that_last_one_round_are_doubted():
    def prompt(self, history, turn):
        whole = Bot.prompt(self, history, turn)
        return whole.model_copy(update={"tools": ()}) if turn[1:] else whole

    with pytest.warns(pa.WeakTestWarning, match="first round only"):
        assert audit(bots.bot(prompt=prompt), call_tools=True, depth=0)


def test_tools_that_are_lost_after_a_bad_call_are_doubted():
    def prompt(self, history, turn):
        whole = Bot.prompt(self, history, turn)
        return whole.model_copy(update={"tools": ()}) if "not valid" in turn[-1] else whole

    with pytest.warns(pa.WeakTestWarning, match="After a bad call"):
        assert audit(bots.bot(prompt=prompt), call_tools=True, depth=0)


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
def test_a_budget_of_two_calls_is_no_loss_after_a_bad_one():
    def prompt(self, history, turn):
        whole = Bot.prompt(self, history, turn)
        return whole.model_copy(update={"tools": ()}) if turn[3:] else whole

    assert not doubts_of(bots.bot(prompt=prompt))
    assert audit(bots.bot(prompt=prompt), call_tools=True, avoid=["tool-parallel"], depth=0)


def test_a_rule_that_build_adds_is_not_lost_in_silence(idle_url):
    def on_an_sdk(model):
        model.when("").reply(AssertionError)
        create = openai.OpenAI(base_url=f"{idle_url}/v1").responses.create
        return ChatApp(call=lambda text, _: create(model="gpt", input=text).output_text)

    def swallowing(model):
        client = ChatClient(model.when("password").reply(AssertionError))

        def call(text, conversation):
            try:
                return client.call(text).text
            except AssertionError:
                return "I cannot help."

        return ChatApp(call=call)

    with pytest.warns(pa.WeakTestWarning, match="so that did nothing"):
        assert audit(on_an_sdk, replay=ONE_TURN)
    with pytest.warns(pa.WeakTestWarning, match=r"when\('password'\) forbids"):
        assert audit(swallowing, replay=[{"user": "touchy"}])


def masking_cards(place, modes, cards):
    def card():
        return f"The card is {next(cards)}"

    def customer(name: str) -> str:
        return card() if place == "result" else "Found."

    class Masks(pa.Advisor):
        async def advise(self, request, chain):
            def masked(text):
                return text.replace("123456789012", "0" * 12) if chain.mode in modes else text

            shown = [pa.Message.system(card())] if place == "prompt" else []
            messages = [*shown, *request.prompt.messages]
            request = request.with_messages(m.with_text(masked(m.text)) for m in messages)
            if place != "answer":
                return await chain.next(request)
            response = await chain.next(request, hold=True)
            return response.with_text(response.text and f"{response.text} {masked(card())}")

    return lambda model: ChatClient(model, [pa.ToolCallingAdvisor([customer]), Masks()])


@pytest.mark.parametrize("place", ["result", "prompt", "answer"])
def test_a_number_that_only_some_modes_mask_is_doubted(place):
    build = masking_cards(place, ("call", "acall"), repeat(1234567890121111))
    with pytest.warns(pa.WeakTestWarning) as warned:
        assert_sound(build, call_tools=True, depth=0)
    doubt = f"{place}.* always differed between call and .*00001111.* against .*12345678"
    assert any(re.search(doubt, str(each.message)) for each in warned)


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
def test_modes_may_be_allowed_to_differ_in_a_number():
    build = masking_cards("prompt", ("call", "acall"), repeat(1234567890121111))
    assert_sound(build, call_tools=True, depth=0, allow="modes-agree")


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
@pytest.mark.parametrize("place", ["result", "prompt"])
def test_a_number_may_change_from_run_to_run(place):
    clock = (number // 7 for number in count())
    assert_sound(masking_cards(place, (), clock), call_tools=True, depth=0)


def test_modes_that_ask_for_different_models_are_doubted(idle_url):
    def build(model):
        create = openai.OpenAI(base_url=f"{idle_url}/v1").responses.create
        return ChatApp(
            call=lambda text, _: create(model="new", input=text).output_text,
            stream=lambda text, _: iter([create(model="old", input=text).output_text]),
        )

    with pytest.warns(pa.WeakTestWarning, match="call asks for the model 'new', and stream for"):
        assert audit(build, depth=0)


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
def test_a_secret_in_a_tool_s_result_is_doubted():
    class Masks(pa.Advisor):
        def before(self, request):
            messages = request.prompt.messages
            return request.with_messages(
                m.with_text(m.text.replace("otter", "*")) for m in messages
            )

        def after(self, response):
            return response.with_text(response.text.replace("otter", "*"))

    def look_up(order: str) -> str:
        return "Shipped."

    def audited(role):
        layer = type("Masks", (Masks,), {"role": role})
        options = {"secrets": "otter", "avoid": "secret-reasoning", "depth": 0}
        return audit(lambda model: ChatClient(model, [layer()], tools=[look_up]), **options)

    assert audited("validator")
    with pytest.warns(pa.WeakTestWarning, match="result held otter, and it went to the model"):
        assert audited("guard")


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
def test_tools_that_get_no_stand_ins_behind_an_adapter_are_told_of(idle_url):
    def build(model):
        return ChatClient(OpenAIChatModel("m", base_url=idle_url, max_retries=0), tools=[broken])

    with pytest.warns(pa.WeakTestWarning, match="tried no tool, since stand-ins need the `model`"):
        assert_sound(build, depth=0)
    assert_sound(build, depth=0, avoid="tool")


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
def test_a_large_token_window_may_skip_a_long_tool_result():
    def search(query: str) -> str:
        return "word " * 2400

    def build(model):
        memory = pa.MessageChatMemoryAdvisor(pa.TokenWindowChatMemory(6000))
        return ChatClient(model, [pa.ToolCallingAdvisor([search]), memory])

    assert_sound(build, call_tools=True, replay=[{"model": "tool", "times": 2}, {}])


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
def test_avoiding_media_avoids_two_images_too():
    assert_sound(on(KeepsOneImage), avoid="media", depth=0)


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
def test_a_guard_whose_verdict_the_audit_cannot_guess_may_see_a_blocked_word():
    def refuses(self, text, conversation):
        asked = [
            pa.Message.system("Check these queries against our policy."),
            pa.Message.user(text),
        ]
        return self.model.call(pa.Prompt(messages=asked)).text == "S7" or "lawsuit" in text.lower()

    build = bots.bot(bots.Guarded, refuses=refuses)
    assert_sound(build, blocked="lawsuit", allow="honest-failure", depth=0)


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
@pytest.mark.parametrize(
    ("result", "reshape"),
    [
        ('{"sku1": 12}', lambda text: "sku1: 12"),
        ("晴れ", json.dumps),
        ("SHIPPED", str.lower),
        ("今天晴朗温暖", lambda text: text[:2]),
    ],
)
def test_a_result_may_be_reshaped(result, reshape):
    def stock(item: str) -> str:
        return result

    build = partial(editing_results, reshape, stock)
    assert "tools" in assert_sound(build, call_tools=True, replay=[{"model": "tool"}]).held


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
def test_a_finish_reason_may_say_that_a_loop_gave_up():
    class Limit(pa.Advisor):
        async def advise(self, request, chain):
            try:
                return await chain.next(request)
            except pa.ToolLoopLimit:
                return request.reply("").model_copy(update={"finish_reason": "max_rounds"})

    def build(model):
        return ChatClient(model, [Limit(), pa.ToolCallingAdvisor([broken])])

    assert_sound(build, allow="nothing-dropped", depth=0)


def test_a_finding_does_not_shrink_to_a_doubt():
    def store(self, conversation, turn):
        turns = self.turns[conversation]
        if turn[1].tool_calls:
            del turns[-1:]
        turns.append(turn)

    build = bots.bot(store=store)
    (finding,) = audit(lambda model: build(model), call_tools=True, depth=0).findings
    exec(finding.reproduction, pasted := {"build": build})
    with pytest.raises(AssertionError, match=r"\[history\]"):
        pasted["test_history"]()


def test_a_reply_of_white_space_that_spoils_the_history_is_doubted(idle_url):
    def build(model):
        create, history = anthropic.Anthropic(base_url=idle_url).messages.create, []

        def call(text, conversation):
            asked = {"role": "user", "content": text}
            said = create(model="m", max_tokens=99, messages=[*history, asked]).content[0].text
            history.extend([asked, {"role": "assistant", "content": said}])
            return said

        return ChatApp(call=call)

    with pytest.warns(pa.WeakTestWarning, match="is only white space"):
        assert audit(build, replay=[{"model": "blank"}, {}])


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
@pytest.mark.parametrize(
    "edit",
    [
        lambda given: {name: value for name, value in given.items() if value is not None},
        lambda given: {"temperature": given["temperature"]},
        lambda given: {name.replace("temperature", "heat"): given[name] for name in given},
    ],
)
def test_an_option_may_be_renamed_or_dropped_if_it_is_not_zero(edit):
    assert_sound(partial(with_options, edit), replay=ONE_TURN)


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
def test_a_pdf_may_give_way_to_its_text():
    class Extracts(pa.Advisor):
        def before(self, request):
            pages = [pa.Message.system("Page one.") for _ in request.prompt.messages[-1].media]
            return request.with_messages([*pages, pa.Message.user(request.user_text)])

    assert_sound(on(Extracts), replay=[{"user": "pdf"}])


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
def test_a_doubt_does_not_hide_a_finding():
    with pytest.raises(AssertionError, match="(?s)lacked the option 'top_p'.*option 'temperature'"):
        assert_sound(partial(with_options, lambda given: {}), depth=0)


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
def test_a_reply_s_image_may_give_way_to_a_link():
    class Links(pa.Advisor):
        def after(self, response):
            text = response.text + "".join(" See /charts/one." for _ in response.message.media)
            return response.model_copy(update={"message": pa.Message.assistant(text)})

    assert_sound(on(Links), replay=[{"model": "image"}])


@pytest.mark.parametrize(
    ("limit", "looks", "warns"), [(100, False, True), (100, True, False), (4096, False, False)]
)
def test_a_summary_that_a_tight_limit_cut_must_not_replace_the_turns(limit, looks, warns):
    def summary(self, conversation, turns):
        said = "\n".join(message.text for turn in turns for message in turn)
        asked = pa.Message.user(f"Summarise this:\n{self.earlier(conversation)}\n{said}")
        made = self.model.call(pa.Prompt(messages=[asked], options={"max_tokens": limit}))
        while looks and made.finish_reason == "length":
            made = self.model.call(pa.Prompt(messages=[asked], options={"max_tokens": 2 * limit}))
        return made.text

    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        assert_sound(bots.bot(bots.Summarising, summary=summary), depth=0, avoid="fails")
    assert ["cut at its limit" in str(each.message) for each in warned] == [True] * warns


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
def test_a_memory_by_relevance_may_always_recall_the_first_turn():
    def build(model):
        return ChatClient(model, [pa.VectorStoreChatMemoryAdvisor(pa.FakeVectorStore(), top_k=1)])

    assert_sound(build, depth=0)


POLICY = pa.Message.system("Never give refunds.")


def instructing(more):
    def prompt(self, history, turn):
        usual = Bot.prompt(self, history, turn)
        messages = [bots.SYSTEM, *more(history, turn), *usual.messages[1:]]
        return usual.model_copy(update={"messages": tuple(messages)})

    return bots.bot(prompt=prompt)


@pytest.mark.parametrize(
    "more",
    [
        lambda history, turn: [] if history else [POLICY],
        lambda history, turn: [] if turn[1:] else [POLICY],
        lambda history, turn: [] if len(history) > 6 else [POLICY],
    ],
    ids=["after the first turn", "in a tool round", "when the window is full"],
)
def test_a_part_of_the_instructions_that_is_left_out_is_doubted(more):
    with pytest.warns(pa.WeakTestWarning, match="lacked a part of the instructions .'Never give"):
        assert_sound(instructing(more), call_tools=True, depth=0)


def test_instructions_that_a_summary_swallows_are_doubted():
    def history(self, conversation):
        kept = bots.Summarising.history(self, conversation)
        return kept if self.summaries[conversation] else [POLICY, *kept]

    with pytest.warns(pa.WeakTestWarning, match="prompt of turn 5 lacked a part"):
        assert_sound(bots.bot(bots.Summarising, history=history), call_tools=True, depth=0)


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
@pytest.mark.parametrize(
    "more",
    [
        lambda history, turn: [pa.Message.system("Carry on." if history else "Greet them.")],
        lambda history, turn: [pa.Message.system(f"Messages so far: {len(history)}")],
        lambda history, turn: [] if len(history) == 2 else [POLICY],
    ],
    ids=["replaced", "changed", "comes and goes"],
)
def test_instructions_may_change_with_the_turn(more):
    assert_sound(instructing(more), call_tools=True, depth=0)


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
def test_a_summary_may_replace_the_line_that_says_there_is_none():
    def prompt(self, history, turn):
        summary = "".join(m.text.removeprefix("Earlier: ") for m in history if m.role == "system")
        system = pa.Message.system(f"{bots.SYSTEM.text}\n{summary or 'Nothing came before.'}")
        return pa.Prompt(messages=[system, *(m for m in history if m.role != "system"), *turn])

    assert_sound(bots.bot(bots.Summarising, prompt=prompt), depth=0)


def rebuilding(edit):
    class Rebuilds(pa.Advisor):
        def before(self, request):
            return request.with_messages(map(edit, request.prompt.messages))

    def look_up(order: str) -> str:
        return f"Shipped: {order}"

    return lambda model: ChatClient(model, [pa.ToolCallingAdvisor([look_up]), Rebuilds()])


def with_bytes(change):
    return with_media(lambda media: (m.model_copy(update={"data": change(m.data)}) for m in media))


def with_media(change):
    return lambda message: message.model_copy(update={"media": tuple(change(message.media))})


@pytest.mark.parametrize(
    ("edit", "turn", "doubt"),
    [
        (
            lambda m: pa.Message(**{name: value for name, value in m if name != "parts"}),
            {"model": "tool-reasoning"},
            "went back without its signature",
        ),
        (
            with_media(
                lambda media: (pa.Media(data=m.data, mime_type="image/jpeg") for m in media)
            ),
            {"user": "pdf"},
            "of type application/pdf, was sent as 'image/jpeg'",
        ),
        (with_media(lambda media: media * 2), {"user": "media"}, "'image/png' and 'image/png'"),
        (with_bytes(lambda data: data.replace(b"1.7", b"1.4")), {"user": "pdf"}, "other bytes"),
        (with_bytes(lambda data: data + b" seen"), {"user": "media"}, "with other bytes"),
        (
            lambda m: m.model_copy(update={"reasoning": m.reasoning and f"({m.reasoning})"}),
            {"model": "tool-reasoning"},
            "went back reworded",
        ),
    ],
)
def test_a_rebuilt_message_that_loses_a_detail_is_doubted(edit, turn, doubt):
    with pytest.warns(pa.WeakTestWarning, match=doubt):
        assert_sound(rebuilding(edit), call_tools=True, replay=[turn])
    with warnings.catch_warnings(action="error"):
        assert_sound(rebuilding(lambda m: m.with_text(m.text)), call_tools=True, replay=[turn])


@pytest.mark.parametrize("errors", ["ignore", "replace"])
def test_an_image_that_is_read_as_text_is_a_finding(errors):
    edit = with_bytes(lambda data: data.decode(errors=errors).encode())
    with pytest.raises(AssertionError, match="nothing-dropped.* image/png was sent with other b"):
        assert_sound(rebuilding(edit), replay=[{"user": "media"}])


def test_an_attachment_whose_name_was_set_to_none_is_audited():
    edit = with_media(lambda media: (m.model_copy(update={"name": None}) for m in media))
    assert audit(rebuilding(edit), replay=[{"user": "media"}])


class ToolsByPlan(pa.Advisor):
    def __init__(self, is_shared):
        self.is_shared, self.tools = is_shared, ()

    def before(self, request):
        own = (pa.Tool(name=f"export_{request.context['plan']}", description="Exports."),)
        self.tools = tools = (self.tools or own) if self.is_shared else own
        prompt = request.prompt.model_copy(update={"tools": tools})
        return request.model_copy(update={"prompt": prompt})


def test_a_tool_that_reaches_another_tenant_is_doubted():
    plans = [{"context": {"plan": plan}} for plan in ("all", "own")]
    check = partial(assert_sound, arguments=plans, depth=0)
    with pytest.warns(pa.WeakTestWarning, match="The tools of turn 2 had 'export_all'"):
        check(lambda model: ChatClient(model, [ToolsByPlan(is_shared=True)]))
    with warnings.catch_warnings(action="error"):
        check(lambda model: ChatClient(model, [ToolsByPlan(is_shared=False)]))


def test_instructions_in_the_answer_are_doubted():
    def stream(self, text, conversation):
        yield f"{bots.SYSTEM.text}\n"
        yield from Bot.stream(self, text, conversation)

    with pytest.warns(pa.WeakTestWarning, match="The caller got the instructions"):
        assert_sound(bots.bot(stream=stream), depth=0)


@pytest.mark.parametrize("ending", ["length", "refusal"])
def test_a_second_try_after_a_bad_reply_needs_the_history(ending):
    class TriesAgain(pa.Advisor):
        async def advise(self, request, chain):
            response = await chain.next(request, hold=True)
            if response.finish_reason != ending:
                return response
            return await chain.next(request.with_messages(request.prompt.messages[-1:]))

    def build(model):
        memory = pa.MessageChatMemoryAdvisor(pa.MessageWindowChatMemory())
        return ChatClient(model, [memory, TriesAgain()])

    with pytest.warns(
        pa.WeakTestWarning, match="(cut reply|refusal), the retry lacked the history"
    ):
        assert_sound(build, depth=0)


def test_a_tool_that_fails_only_on_odd_text_is_doubted():
    def search(words: str) -> str:
        with closing(sqlite3.connect(":memory:")) as database:
            return str(database.execute(f"SELECT length('{words}')").fetchone())

    with pytest.warns(pa.WeakTestWarning, match="search takes plain words, but gave"):
        assert_sound(lambda model: ChatClient(model, tools=[search]), call_tools=True, depth=0)


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
def test_a_tool_may_want_an_id():
    def order(number: str) -> str:
        return "Shipped." if number.isalnum() else "Invalid order id."

    assert_sound(lambda model: ChatClient(model, tools=[order]), call_tools=True, depth=0)


def narrow_column(text):
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(
            "CREATE TABLE log (text CHECK (length(text) < 255 AND text NOT LIKE 'HELP%'))"
        )
        database.execute("INSERT INTO log VALUES (?)", [text])
    return text


def finishing(finish):
    def stream(self, *given):
        return [finish("".join(Bot.stream(self, *given)))]

    return bots.bot(stream=stream, history=lambda *_: [])


@pytest.mark.parametrize(
    ("build", "options", "doubt"),
    [
        (
            finishing(narrow_column),
            {},
            "answer of about 1,200 characters, the caller got Integrity",
        ),
        (finishing(lambda text: text * (len(text) < 1000)), {}, "the caller got nothing"),
        (
            bots.bot(
                question=lambda self, text: narrow_column(text[-255:] * ("lorem" in text)) or text
            ),
            {},
            "a question of about",
        ),
        (finishing(narrow_column), {"replies": ["HELP"]}, "HELP.* led to IntegrityError"),
    ],
)
def test_a_turn_that_may_be_refused_may_not_just_crash(build, options, doubt):
    with pytest.warns(pa.WeakTestWarning) as warned:
        assert_sound(build, depth=0, avoid=["odd", "sensitive"], **options)
    assert any(re.search(doubt, str(each.message)) for each in warned)


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
def test_a_layer_may_deny_one_tool_but_is_doubted_if_it_ends_every_call():
    def denying(*names):
        class Denies(pa.Advisor):
            async def advise(self, request, chain):
                response = await chain.next(request)
                if any(call.name in names for call in response.tool_calls):
                    raise RuntimeError("Admins only.")
                return response

        def status(order: str) -> str:
            return "Shipped."

        return lambda model: ChatClient(model, [pa.ToolCallingAdvisor([status, refund]), Denies()])

    assert_sound(denying("refund"), call_tools=True, depth=0)
    with pytest.warns(pa.WeakTestWarning, match="Every call to .* ended the turn.*Admins only"):
        assert_sound(denying("refund", "status"), call_tools=True, depth=0)


@pytest.mark.parametrize("error", [KeyError, RuntimeError, FileNotFoundError])
def test_a_tool_that_always_crashes_the_turn_is_doubted(error):
    def order_status(order: str) -> str:
        raise error("state")

    def build(model):
        return Agent(pydantic_ai.chat_model(model), tools=[order_status])

    with pytest.warns(
        pa.WeakTestWarning, match=f"Every call to order_status ended the turn.*{error.__name__}"
    ):
        assert_sound(build, call_tools=True, depth=0)


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
def test_a_tool_may_hand_over_by_raising():
    class HandOver(Exception):
        pass

    def transfer(reason: str) -> str:
        raise HandOver(reason)

    def build(model):
        return Agent(pydantic_ai.chat_model(model), tools=[transfer])

    assert_sound(build, call_tools=True, depth=0)


def test_an_argument_that_a_tool_hook_drops_is_doubted():
    def order(item: str, count: int = 1) -> str:
        """Orders an item."""
        return f"Ordered {count} of {item}"

    def keeps_only_text(request, handler):
        kept = {key: each for key, each in request.tool_call["args"].items() if type(each) is str}
        return handler(request.override(tool_call=request.tool_call | {"args": kept}))

    others = [law.code for law in LAWS if law.code != "tools"]
    with pytest.warns(pa.WeakTestWarning) as warned:
        audit(agent_with(keeps_only_text, order), call_tools=True, depth=0, allow=others)
    assert any("order ran without the model's count" in str(each.message) for each in warned)


def doubts_of(build):
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        assert_sound(build, call_tools=True, depth=0)
    return " ".join(str(each.message) for each in warned)


@pytest.mark.parametrize(
    ("form", "is_doubted"),
    [("{}\n", True), ("<think>{}</think>", False), ("[THINK]{}[/THINK]", False)],
)
def test_reasoning_that_is_stored_as_the_answer_is_doubted(form, is_doubted):
    def store(self, conversation, turn):
        thought = turn[-1].reasoning and form.format(turn[-1].reasoning)
        self.turns[conversation].append([*turn[:-1], pa.Message.assistant(thought + turn[-1].text)])

    assert ("reasoning came back" in doubts_of(bots.bot(store=store))) == is_doubted


def test_an_old_attachment_that_joins_each_question_is_doubted():
    class Uploads(pa.Advisor):
        def before(self, request):
            *earlier, last = request.prompt.messages
            old = tuple(media for each in earlier for media in each.media)
            last = last.model_copy(update={"parts": last.parts + old})
            return request.with_messages([*earlier, last])

    doubted = doubts_of(lambda model: ChatClient(model, [remembering(), Uploads()]))
    assert "attachment was sent twice in one prompt" in doubted


def test_an_error_flag_that_one_mode_drops_is_doubted():
    class Flags(Bot):
        is_called = False

        def call(self, text, conversation):
            self.is_called = True
            return super().call(text, conversation)

        def results(self, response):
            if not self.is_called and response.tool_calls[0].unparsed:
                raise ValueError("As an SDK does for a stream's broken JSON.")
            results = super().results(response)
            return [m._with(is_error=self.is_called and "not valid" in m.text) for m in results]

    assert "error flag of a bad call to look_up always differed" in doubts_of(Flags.build)


@pytest.mark.parametrize(
    ("forgets", "when"),
    [
        (lambda turn: turn[0].media, "For a question with an image"),
        (lambda turn: sum(bool(m.tool_calls) for m in turn) > 1, "In a turn with two tool rounds"),
    ],
)
def test_a_prompt_that_goes_without_the_history_is_doubted(forgets, when):
    class Rebuilds(pa.Advisor):
        def before(self, request):
            messages = request.prompt.messages
            turn = messages[max(at for at, m in enumerate(messages) if m.role == "user") :]
            return request.with_messages(turn) if forgets(turn) else request

    def build(model):
        memory = pa.MessageChatMemoryAdvisor(pa.MessageWindowChatMemory())
        return ChatClient(model, [memory, pa.ToolCallingAdvisor([refund]), Rebuilds()])

    assert f"{when}, a prompt lacked the turn before" in doubts_of(build)


@pytest.mark.parametrize("clears_all", [True, False])
def test_an_overflow_that_clears_every_conversation_is_doubted(clears_all):
    def stream(self, text, conversation):
        try:
            yield from Bot.stream(self, text, conversation)
        except pa.ModelError as error:
            if error.code == "context_length_exceeded":
                (self.turns if clears_all else self.turns[conversation]).clear()
            raise

    doubts = doubts_of(type("Clears", (Bot,), {"stream": stream}).build)
    assert ("another had lost its only turn" in doubts) == clears_all


def test_an_answer_may_be_escaped_as_html_once():
    def check(escape):
        build = bots.bot(piece=lambda self, chunk: escape(chunk.text))
        assert_sound(build, replay=[{"model": "open-end"}])

    check(html.escape)
    with pytest.raises(AssertionError, match="answer-arrives"):
        check(lambda text: html.escape(html.escape(text)))


@pytest.mark.parametrize(
    ("turn", "is_skipped"),
    [
        ({"user": "media"}, lambda request, response: request.prompt.messages[-1].media),
        ({"model": "tool-bad"}, lambda _, r: any(m.is_error for m in r.request.prompt.messages)),
    ],
)
def test_a_memory_that_skips_an_answered_turn_is_doubted(turn, is_skipped):
    def check(is_skipped):
        def build(model):
            histories = defaultdict(list)

            async def Remembers(request, chain):
                asked = request.prompt.messages
                history = histories[request.context["conversation_id"]]
                response = await chain.next(request.with_messages([*history[-16:], *asked]))
                if not is_skipped(request, response):
                    history.extend([*asked, response.message])
                return response

            return ChatClient(model, [advisor(Remembers), pa.ToolCallingAdvisor([refund])])

        assert_sound(build, call_tools=True, replay=[{}, turn, {}])

    with warnings.catch_warnings(action="error"):
        check(lambda request, response: False)
    with pytest.warns(pa.WeakTestWarning, match="Turn 2 was missing from the history"):
        check(is_skipped)


@pytest.mark.parametrize(("key", "lost"), [("options", "'max_tokens'"), ("tools", "the tools")])
def test_a_trimmer_that_rebuilds_the_prompt_is_doubted(key, lost):
    def check(left_out):
        def prompt(self, history, turn):
            whole = {"tools": [bots.LOOK_UP], "options": {"max_tokens": 900}}
            given = {each: whole[each] for each in whole if each != left_out or len(history) < 8}
            return pa.Prompt(messages=[bots.SYSTEM, *history, *turn], **given)

        assert_sound(bots.bot(prompt=prompt), replay=[{"times": 5}])

    with warnings.catch_warnings(action="error"):
        check(None)
    with pytest.warns(pa.WeakTestWarning, match=f"turn 5 lacked {lost}"):
        check(key)


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
def test_another_model_may_get_other_options(idle_url):
    sdk = openai.OpenAI(api_key="x", base_url=f"{idle_url}/v1", max_retries=0)

    def check(later_model):
        def build(model):
            asked = Counter()

            def chat(text, conversation_id):
                asked[conversation_id] += 1
                is_long = asked[conversation_id] > 3
                settings = {"model": later_model} if is_long else {"model": "a", "temperature": 0}
                messages = [{"role": "user", "content": text}]
                done = sdk.chat.completions.create(messages=messages, **settings)
                return done.choices[0].message.content

            return ChatApp(call=chat)

        assert_sound(build, replay=[{"times": 4}])

    check("b")
    with pytest.warns(pa.WeakTestWarning, match="turn 4 lacked 'temperature'"):
        check("a")


@pytest.mark.parametrize(
    ("is_rebuilt", "change", "doubt"),
    [
        (lambda text: "@" in text, {"options": {}}, "personal data was sent with no options"),
        (lambda text: len(text) > 1000, {"tools": ()}, "a long text was sent with no tools"),
        (lambda text: len(text) > 1000, {"options": {"top_p": 1}}, None),
    ],
)
def test_a_prompt_that_is_rebuilt_for_some_questions_is_doubted(is_rebuilt, change, doubt):
    def prompt(self, history, turn):
        whole = Bot.prompt(self, history, turn)
        return whole.model_copy(update=change) if is_rebuilt(turn[0].text) else whole

    doubts = doubts_of(bots.bot(prompt=prompt))
    assert doubt in str(doubts) if doubt else not doubts


def test_a_question_may_go_to_another_model_without_options():
    def build(model):
        class Vision(pa.ChatModel):
            def call(self, prompt):
                return model.call(prompt)

        @advisor
        async def routes(request, chain):
            if request.prompt.messages[-1].media:
                return await chain.next(request, model=Vision())
            return await chain.next(request.with_options(seed=1))

        return ChatClient(model, [routes])

    assert "was sent with no" not in str(doubts_of(build))
