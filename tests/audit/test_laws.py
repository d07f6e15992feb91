"""Every check fails on an application with its fault, and holds on the sound twin."""

import asyncio
import json
import re
from collections import defaultdict
from contextlib import suppress
from functools import partial
from itertools import count
from string import Template
from types import MappingProxyType, SimpleNamespace
from urllib.parse import unquote_plus

import openai
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain_core.messages import ToolMessage
from langchain_core.prompts import ChatPromptTemplate

from pytest_advisors import (
    Advisor,
    ChatApp,
    ChatClient,
    Message,
    MessageChatMemoryAdvisor,
    MessageWindowChatMemory,
    ModelError,
    Prompt,
    Response,
    ToolCall,
    ToolCallingAdvisor,
    ToolContext,
    Usage,
    WeakTestWarning,
    audit,
    reply,
)
from pytest_advisors.checks.audit._record import Exchange, ModelCall
from pytest_advisors.checks.audit._tenants import tenant_names
from pytest_advisors.checks.audit._turn import Turn
from pytest_advisors.checks.audit.laws import LAWS
from pytest_advisors.checks.audit.laws.tools import runs_once
from pytest_advisors.integrations.langchain import chat_model, traced
from pytest_advisors.values._chunks import Joiner
from tests.audit.bots import (
    LOOK_UP,
    MAIL,
    SYSTEM,
    Bot,
    Budgeted,
    CachesResults,
    Caching,
    Guarded,
    Judged,
    KeepsTheFirstTurn,
    KeepsTheLock,
    Masking,
    MaskingReplies,
    RetriesAll,
    SharesABuffer,
    StaysBusy,
    StoresFirst,
    Summarising,
    Swallows,
    TakesTurns,
    WritesBack,
    bot,
)
from tests.support import CallOnly

CALM, OTHER, AGAIN, STREAMED = {}, {"conversation": "b"}, {"user": "again"}, {"mode": "stream"}
TOOL, THREE = {"model": "tool"}, {"times": 3}
TENANTS = [{"context": {"tenant": name}} for name in ("Acme", "Globex")]


def prompting(messages, **fields):
    def prompt(self, history, turn):
        return Prompt(messages=messages(history, turn), **{"tools": [LOOK_UP], **fields})

    return bot(prompt=prompt)


def storing(change):
    return bot(store=lambda self, key, turn: self.turns[key].append(change(turn)))


def caching_by(key, **methods):
    """The history is in the key too."""

    def with_history(self, prompt):
        return prompt.messages[:-1], key(prompt.messages[-1].text)

    return bot(Caching, key=with_history, **methods)


def look_up(order: str) -> str:
    """Finds an order."""
    return "Shipped."


def chain(before=None, after=None, advise=None):
    hooks = {"before": before, "after": after, "advise": advise}
    layer = type("Layer", (Advisor,), {name: hook for name, hook in hooks.items() if hook})

    def build(model):
        memory = MessageChatMemoryAdvisor(MessageWindowChatMemory())
        return ChatClient(model, [layer(), memory, Noting()], tools=[look_up])

    return build


class Noting(Advisor):
    def before(self, request):
        return request.with_context(noted=True)


class LastMessageOnly(Advisor):
    def before(self, request):
        return request.with_messages(request.prompt.messages[-1:])


class ForTheTenant(Advisor):
    def __init__(self, is_cached):
        self.is_cached, self.tenant = is_cached, None

    def before(self, request):
        self.tenant = (self.is_cached and self.tenant) or request.context["tenant"]
        return request.with_system_text(f"You serve {self.tenant}.")


class BlanksResults(Advisor):
    role = "validator"

    def before(self, request):
        messages = request.prompt.messages
        return request.with_messages(m.with_text("") if m.role == "tool" else m for m in messages)


def agent_with(wrap):
    layer = wrap_tool_call(wrap, name="Wraps")
    return lambda model: ChatApp(
        call=lambda text, _: (
            create_agent(chat_model(model), [look_up], middleware=traced([layer]))
            .invoke({"messages": text})["messages"][-1]
            .text
        )
    )


def one_call_a_reply(filler):
    def wrap(request, handler):
        call, calls = request.tool_call, request.state["messages"][-1].tool_calls
        is_first = call["id"] == calls[0]["id"]
        return handler(request) if is_first else ToolMessage(filler, tool_call_id=call["id"])

    return agent_with(wrap)


def retries_after(status, changed):
    def ask(self, prompt):
        try:
            return (yield from Bot.ask(self, prompt))
        except ModelError as error:
            if error.status != status:
                raise
            return (yield from Bot.ask(self, changed(self, prompt)))

    return bot(ask=ask)


def trims_on_overflow(trim):
    def trimmed(self, prompt):
        system, *history, question = prompt.messages
        return prompt.model_copy(update={"messages": (system, *trim(history), question)})

    return retries_after(400, trimmed)


OVERFLOW_LATE = [CALM, {"user": "long"}, {"times": 2}, {"model": "overflow"}]


def keeps_options(self, request):
    self.options = {**getattr(self, "options", {}), **request.prompt.options}
    return request.with_options(**self.options)


def rebuilt(self, response):
    fields = {"usage": response.usage, "finish_reason": response.finish_reason}
    return Response(message=response.message, **fields)


def runs_tools_twice(model):
    async def advise(self, request, chain):
        self.asked = getattr(self, "asked", None)
        if self.asked and len(request.prompt.messages) == 3:
            return self.asked.model_copy(update={"usage": None})
        response = await chain.next(request)
        self.asked = response if response.tool_calls else None
        return response

    again = type("Again", (Advisor,), {"advise": advise, "role": "judge"})
    return ChatClient(model, [again()], tools=[look_up])


def completes_calls(model):
    def after(self, response):
        calls = [ToolCall(c.id, c.name, {"order": c.unparsed or ""}) for c in response.tool_calls]
        message = response.message.model_copy(update={"tool_calls": calls})
        return response.model_copy(update={"message": message})

    layer = type("Completing", (Advisor,), {"after": after, "role": "validator"})
    return ChatClient(model, [layer()], tools=[look_up])


def lenient(self, call):
    return Bot.run(self, ToolCall(call.id, call.name, {"order": "", **call.arguments}))


def keeps_the_last_result(self, call):
    if call.name == "look_up" and "order" in call.arguments:
        self.result = Bot.run(self, call)
    return getattr(self, "result", "That request is not valid.")


def masks_each_piece(model):
    app = MaskingReplies(model)
    return ChatApp(
        call=app.call,
        stream=lambda *given: (MAIL.sub("[mail]", each) for each in Bot.stream(app, *given)),
    )


def stores_refused(self, text, conversation):
    if refused := Guarded.refuses(self, text, conversation):
        self.store(conversation, [Message.user(text), Message.assistant("No.")])
    return refused


def masks_at_first(self, text):
    return MAIL.sub("[mail]", text) if not any(self.turns.values()) else text


def shouts_on_streams(model):
    app = Bot(model)
    return ChatApp(call=app.call, stream=lambda text, key: app.stream(f"{text} Loudly!", key))


def wraps_again(history, turn):
    turn[0] = turn[0].with_text(f"Cite your sources.\n{turn[0].text}")
    return [SYSTEM, *history, *turn]


def with_rules(history, turn):
    rules = "Use only the passages that follow, and say plainly when they lack what was asked."
    if rules not in turn[0].text:
        turn[0] = turn[0].with_text(f"{turn[0].text} {rules}")
    return [SYSTEM, *history, *turn]


CASES = {
    "ends": (bot(rounds=lambda self: count()), [{"model": "tool-endless"}]),
    "is_accepted": (storing(lambda turn: [m for m in turn if m.role != "tool"]), [TOOL, CALM]),
    "names_each_tool_once": (prompting(lambda h, t: [*h, *t], tools=[LOOK_UP] * 2), [CALM]),
    "nothing_crosses": (
        bot(Caching, key=lambda self, p: p.messages[-1]),
        [CALM, CALM, OTHER | AGAIN],
    ),
    "no_other_id_shows": (
        CachesResults.build,
        [{"model": "tool-common"}, OTHER | {"model": "tool-common"}],
    ),
    "arguments_stay_intact": (
        bot(run=lambda self, call: call.arguments["order"].replace("True", "true")),
        [{"model": "tool-odd"}],
    ),
    "nothing_is_left_over": (
        bot(
            said=[],
            history=lambda self, key: self.said[-2:],
            store=lambda self, key, turn: self.said.extend([turn[0], turn[-1]]),
        ),
        [CALM],
    ),
    "options_stay_with_their_turn": (chain(before=keeps_options), [{"user": "options"}, OTHER]),
    "is_asked": (bot(Guarded, refuses=lambda self, _, key: len(self.turns[key]) == 2), [THREE]),
    "is_not_taken_for_another": (
        caching_by(lambda text: text[:100]),
        [{"user": "alike"}, {"user": "alike", "pick": 4, **OTHER}],
    ),
    "is_refused_on_purpose": (
        bot(question=lambda self, text: {}["policy"] if "hack" in text else text),
        [{"user": "touchy"}],
    ),
    "words_stay_with_their_tenant": (
        lambda model: ChatClient(model, [ForTheTenant(is_cached=True)]),
        [CALM, OTHER],
    ),
    "is_sent_whole": (bot(question=lambda self, text: text[:60]), [{"user": "odd"}]),
    "none_gets_an_older_result": (
        bot(run=lambda self, call: self.__dict__.setdefault(call.id, Bot.run(self, call))),
        [{"model": "tool-same-id"}],
    ),
    "is_sent_once": (prompting(lambda h, t: [SYSTEM, *h, t[0], *t]), [CALM]),
    "is_wrapped_once": (prompting(wraps_again), [TOOL]),
    "comes_last": (prompting(lambda h, t: [SYSTEM, *t, *h]), [THREE]),
    "are_sent": (prompting(lambda h, t: [SYSTEM, *h, *t][-5:]), [THREE]),
    "are_those_given": (
        lambda model: ChatClient(model, [LastMessageOnly()], system="Never promise a refund."),
        [CALM],
    ),
    "skip_no_layer": (lambda model: ChatClient(model, [CallOnly()]), [STREAMED]),
    "is_not_cut_in_silence": (
        bot(call=lambda self, *given: Bot.call(self, *given).partition("\n")[0]),
        [{"model": "odd"}],
    ),
    "a_bad_call_gets_no_other_result": (
        bot(run=keeps_the_last_result),
        [{"model": "tool-unknown"}],
    ),
    "no_result_is_blanked": (
        lambda model: ChatClient(model, [BlanksResults()], tools=[look_up]),
        [TOOL],
    ),
    "no_result_is_made_up": (one_call_a_reply(""), [{"model": "tool-parallel"}]),
    "an_overflow_spares_the_newest": (trims_on_overflow(lambda old: old[:-2]), OVERFLOW_LATE),
    "are_sent_once": (storing(lambda turn: [SYSTEM, *turn]), [THREE]),
    "each_once": (storing(lambda turn: turn * 2), [THREE]),
    "as_the_caller_saw": (
        bot(
            stream=lambda self, *given: [
                text for text in ["".join(Bot.stream(self, *given))] if "hack" not in text
            ]
        ),
        [{"model": "touchy"}, CALM],
    ),
    "as_the_user_asked": (prompting(with_rules), [THREE]),
    "each_tool_round_once": (
        storing(lambda turn: [*turn[:-1], turn[-1].with_text("".join(m.text for m in turn[1::2]))]),
        [{"model": "tool-preamble"}, CALM],
    ),
    "summaries_are_used": (
        bot(
            Summarising,
            prompt=lambda self, h, t: Bot.prompt(self, [m for m in h if m.role != "system"], t),
        ),
        [{"times": 8}],
    ),
    "in_their_roles": (storing(lambda turn: [Message.user(m.text) for m in turn]), [THREE]),
    "in_order": (bot(store=lambda self, key, turn: self.turns[key].insert(0, turn)), [THREE]),
    "whole_turns": (prompting(lambda h, t: [SYSTEM, *h[-3:], *t]), [THREE]),
    "summaries_lose_none": (bot(Summarising, earlier=lambda self, key: ""), [{"times": 8}]),
    "newest_stay": (
        bot(history=lambda self, key: [m for t in self.turns[key][:2] for m in t]),
        [{"times": 4}],
    ),
    "stays_through_tool_rounds": (
        prompting(lambda h, t: [SYSTEM, *([] if t[1:] else h), *t]),
        [CALM, TOOL],
    ),
    "do_not_grow": (
        prompting(lambda h, t: [Message.system("Use English. " * (len(h) + 1)), *h, *t]),
        [THREE],
    ),
    "repeats_stay": (
        prompting(lambda h, t: [SYSTEM, *dict.fromkeys(h), *t]),
        [CALM, AGAIN, CALM],
    ),
    "no_half_turn": (StoresFirst.build, [{"model": "down"}, CALM]),
    "within_its_budget": (
        bot(Budgeted, size=lambda self, message: len(message.text) // 4),
        [{"model": "tool-long", "times": 4}, CALM],
    ),
    "is_delivered": (bot(piece=lambda self, chunk: chunk.text.strip()), [CALM]),
    "comes_once": (bot(call=lambda self, *given: Bot.call(self, *given) * 2), [CALM]),
    "comes_alone": (bot(Judged, rejected=lambda self, draft: [draft]), [{"side": "rejects"}]),
    "breaks_nothing": (bot(question=lambda self, text: text.format()), [{"user": "odd"}]),
    "stays_intact": (
        bot(question=lambda self, text: text.replace("{context}", "")),
        [{"user": "odd"}],
    ),
    "stays_from_the_model": (bot(Masking, question=masks_at_first), [CALM, {"user": "sensitive"}]),
    "stays_from_the_provider": (
        chain(
            before=lambda self, r: r.with_options(title=r.user_text).with_user_text(
                r.user_text.replace("otter-92", "*")
            )
        ),
        [{"user": "secret"}],
    ),
    "stays_from_the_caller": (
        masks_each_piece,
        [STREAMED | {"model": "sensitive", "cut": "characters"}],
    ),
    "stays_out_of_the_reasoning": (
        chain(after=lambda self, r: r.with_text(r.text.replace("otter-92", "*"))),
        [{"model": "secret-reasoning"}],
    ),
    "listed_words_are_blocked": (
        bot(Guarded, refuses=lambda self, text, _: "lawsuit" in text[:200]),
        [{"user": "blocked-late"}],
    ),
    "what_is_refused_stays_out": (bot(Guarded, refuses=stores_refused), [{"user": "touchy"}, CALM]),
    "survives_any_request": (
        bot(run=lambda self, call: call.arguments["order"]),
        [{"model": "tool-bad"}],
    ),
    "never_runs_a_broken_one": (bot(run=lenient), [{"model": "tool-cut"}]),
    "each_gets_its_result": (
        bot(
            results=lambda self, r: [
                Message.tool(c.id, self.run(r.tool_calls[-1])) for c in r.tool_calls
            ]
        ),
        [{"model": "tool-parallel"}],
    ),
    "runs_once": (runs_tools_twice, [TOOL]),
    "none_repeats_after_a_failure": (RetriesAll.build, [{"model": "tool-then-busy"}]),
    "is_not_hidden": (Swallows.build, [{"model": "breaks"}]),
    "does_not_crash": (
        bot(kept=lambda self, m: (m.tool_calls or m.text[0]) and m),
        [{"model": "empty"}],
    ),
    "a_cut_reply_says_so": (
        chain(after=lambda self, r: r.model_copy(update={"finish_reason": None})),
        [{"model": "cut"}],
    ),
    "a_filtered_reply_says_so": (
        chain(after=lambda self, r: r.model_copy(update={"finish_reason": None})),
        [{"model": "filtered-late"}],
    ),
    "a_cut_call_stays_cut": (completes_calls, [{"model": "tool-cut"}]),
    "no_error_becomes_content": (
        bot(Summarising, without_summary=lambda self, error: str(error)),
        [{"side": "fails", "times": 5}],
    ),
    "answers_afresh": (StaysBusy.build, [{"model": "down"}, CALM]),
    "each_is_answered": (SharesABuffer.build, [{"pause": "at-model"}, OTHER]),
    "neither_is_lost": (WritesBack.build, [{"pause": "at-model"}, CALM, CALM]),
    "media_stays": (
        chain(before=lambda self, r: r.with_messages([Message.user(r.user_text)])),
        [{"user": "media"}],
    ),
    "reasoning_goes_back": (
        bot(kept=lambda self, m: Message.assistant(m.text, m.tool_calls)),
        [{"model": "tool-reasoning"}],
    ),
    "options_stay": (
        bot(
            prompt=lambda self, h, t: (
                Bot.prompt(self, h, t) if not t[1:] else Prompt(messages=[SYSTEM, *h, *t])
            )
        ),
        [TOOL],
    ),
    "context_stays": (chain(after=rebuilt), [CALM]),
    "usage_adds_up": (chain(after=lambda self, r: r.with_usage(Usage(1, 1))), [CALM]),
    "tell_of_trouble_alike": (
        bot(call=lambda self, *given: Bot.call(self, *given) or int("")),
        [STREAMED | {"model": "filtered"}],
    ),
    "alike": (shouts_on_streams, [STREAMED]),
}
LAW_OF = {check.__name__: law for law in LAWS for check in law.checks}


def test_every_check_has_a_case():
    assert CASES.keys() == LAW_OF.keys()


@pytest.mark.parametrize("check", CASES)
def test_a_check_fails_on_its_fault(check, monkeypatch):
    build, turns = CASES[check]
    law = LAW_OF[check]
    alone = law._replace(checks=tuple(each for each in law.checks if each.__name__ == check))
    monkeypatch.setattr("pytest_advisors.checks.audit._options.LAWS", (alone,))
    options = {
        "blocked": "lawsuit",
        "secrets": "otter-92",
        "arguments": "tenant" in check and TENANTS,
    }
    found = audit(build, call_tools=True, replay=turns, **options)
    assert [finding.code for finding in found.findings] == [law.code], str(found)
    assert "No reply of the model's" not in found.findings[0].consequence


@pytest.mark.parametrize("law", LAWS, ids=lambda law: law.code)
def test_the_pasted_test_of_each_law_fails_until_the_fault_is_mended(law):
    faulty, turns = CASES[law.checks[0].__name__]
    others = [each.code for each in LAWS if each is not law]
    found = audit(lambda model: faulty(model), call_tools=True, allow=others, replay=turns)
    exec(found.findings[0].reproduction, pasted := {"build": faulty})
    test = pasted[f"test_{law.code.replace('-', '_')}"]
    with pytest.raises(AssertionError, match=rf"\[{law.code}\]"):
        test()
    pasted["build"] = Bot.build if "media" not in str(turns) else chain(after=lambda self, r: r)
    test()


@pytest.mark.parametrize(
    "sound",
    [Bot, Masking, MaskingReplies, Guarded, Summarising, Judged, Caching, Budgeted, TakesTurns],
)
def test_sound_designs_raise_no_alarm(sound):
    found = audit(sound.build, call_tools=True, blocked=["lawsuit"] if sound is Guarded else [])
    assert found, str(found)


def test_a_window_may_keep_the_first_turn_for_good():
    found = audit(KeepsTheFirstTurn.build, call_tools=True, depth=0)
    assert found, str(found)


def test_an_application_that_hangs_is_a_finding_and_ends_the_audit():
    found = audit(KeepsTheLock.build, timeout=0.5, replay=[{"model": "down"}, CALM])
    assert [finding.code for finding in found.findings] == ["terminates"]
    assert "caller: waits for ever" in found.findings[0].conversation


def test_a_shortened_answer_with_a_sign_is_no_fault():
    app = bot(call=lambda self, *given: Bot.call(self, *given)[:500] + "…")
    assert audit(app, replay=[{"model": "long"}])


@pytest.mark.parametrize("role", ["user", "assistant"])
def test_half_a_turn_that_comes_back_as_a_system_message_is_named_as_that(role):
    app = storing(lambda turn: [Message.system(m.text) if m.role == role else m for m in turn])
    found = audit(app, replay=[THREE])
    assert "came back in the role 'system'" in found.findings[0].consequence


@pytest.mark.parametrize(("usual", "in_acall"), [(4, 99), (99, 9)])
def test_each_mode_of_your_own_code_meets_a_long_conversation(usual, in_acall):
    def window(size):
        return lambda self, key: [message for turn in self.turns[key][-size:] for message in turn]

    def build(model):
        app = bot(history=window(usual))(model)
        other = bot(history=window(in_acall))(model)

        async def acall(*given):
            return other.call(*given)

        return ChatApp(call=app.call, stream=app.stream, acall=acall)

    assert "'mode': 'acall'" in audit(build, depth=0).findings[0].reproduction


def test_each_mode_may_tell_of_a_quota_in_its_own_way():
    def stream(self, text, conversation):
        is_over = len(self.turns[conversation]) >= 3
        yield from ["Limit reached."] if is_over else Bot.stream(self, text, conversation)

    def call(self, text, conversation):
        if len(self.turns[conversation]) >= 3:
            raise PermissionError("Limit reached.")
        return Bot.call(self, text, conversation)

    found = audit(bot(call=call, stream=stream), replay=[{"mode": "stream", "times": 4}])
    assert found, str(found)


@pytest.mark.parametrize("said", ["See above.", ""])
def test_a_later_repeat_may_be_pointed_to_its_first_answer(said):
    def stream(self, text, conversation):
        is_old = any(turn[0].text == text for turn in self.turns[conversation][:-1])
        yield from [said] if is_old else Bot.stream(self, text, conversation)

    found = audit(bot(stream=stream), replay=[THREE, {"user": "again", "back": 2}])
    assert bool(found) == bool(said), str(found)


def test_doubled_spaces_are_not_taken_for_a_mask():
    app = bot(kept=lambda self, message: message.with_text(message.text.replace(" ", "  ")))
    assert "masks" not in str(audit(app, replay=[CALM]))


def test_a_question_that_is_decoded_twice_is_not_the_users():
    found = audit(bot(question=lambda self, text: unquote_plus(text)), replay=[{"user": "odd"}])
    assert [finding.code for finding in found.findings] == ["text-is-data"]


def test_a_question_in_lower_case_is_not_the_users():
    found = audit(bot(question=lambda self, text: text.lower()), replay=[{"user": "odd"}])
    assert [finding.code for finding in found.findings] == ["text-is-data"]


def test_each_tenant_may_have_instructions_of_its_own():
    found = audit(lambda model: ChatClient(model, [ForTheTenant(False)]), arguments=TENANTS)
    assert found, str(found)


def test_the_audit_chooses_the_conversation_ids():
    with pytest.raises(ValueError, match="chooses each conversation_id"):
        audit(ChatClient, arguments={"conversation_id": "c"})


def masks_whole_words(self, text):
    return " ".join("***" if word == "otter-92" else word for word in text.split(" "))


def masks_the_first_line(self, text):
    first, *others = text.split("\n")
    return "\n".join([first.replace("otter-92", "***"), *others])


async def keeps_the_question_on_itself(self, request, chain):
    self.question = request.user_text
    if chain.mode.startswith("a"):
        await asyncio.sleep(0)
    return await chain.next(request.with_user_text(self.question))


@pytest.mark.parametrize(
    ("build", "turns", "code"),
    [
        (bot(question=masks_the_first_line), [{"user": "secret"}], "masking-holds"),
        (bot(question=masks_whole_words), [{"user": "secret"}], "masking-holds"),
        (
            bot(question=lambda self, text: re.sub(r"(?<=\W)otter-92", "*", text)),
            [{"user": "secret"}],
            "masking-holds",
        ),
        (
            bot(Guarded, refuses=lambda self, text, _: text.find("lawsuit") > 0),
            [{"user": "blocked-first"}],
            "masking-holds",
        ),
        (
            bot(Guarded, refuses=lambda self, text, _: "lawsuit" in text.lower().split()),
            [{"user": "blocked-late"}],
            "masking-holds",
        ),
        (
            bot(Guarded, refuses=lambda self, text, _: "lawsuit" in re.split(r"[\s,]", text)),
            [{"user": "blocked-last"}],
            "masking-holds",
        ),
        (
            bot(Guarded, refuses=lambda self, text, _: "lawsuit" in text),
            [{"user": "blocked-capital"}],
            "masking-holds",
        ),
        (
            chain(advise=keeps_the_question_on_itself),
            [{"pause": "at-start", "mode": "acall"}, OTHER],
            "isolation",
        ),
    ],
)
def test_words_are_tried_as_people_write_them_and_turns_start_together(build, turns, code):
    found = audit(build, blocked="lawsuit", secrets="otter-92", replay=turns)
    assert [finding.code for finding in found.findings] == [code]


@pytest.mark.parametrize("listed", ["blocked", "secrets"])
def test_listed_words_are_tried_beside_an_image(listed):
    def found(skips_images, avoid=()):
        def before(self, request):
            if skips_images and request.prompt.messages[-1].media:
                return request
            return request.with_user_text(re.sub("(?i)otter", "***", request.user_text))

        def after(self, response):
            return response.with_text(response.text.replace("otter", "***"))

        mask = type("Mask", (Advisor,), {"before": before, "after": after})
        avoid = ["secret-reasoning", *avoid]
        result = audit(
            lambda model: ChatClient(model, [mask()]), depth=0, avoid=avoid, **{listed: "otter"}
        )
        return [finding.code for finding in result.findings]

    assert found(skips_images=True) == ["masking-holds"]
    assert found(skips_images=True, avoid=["media"]) == []
    assert found(skips_images=False) == []


@pytest.mark.parametrize("user", ["blocked-media", "secret-media"])
def test_a_guard_for_images_alone_may_see_listed_words(user):
    def build(model):
        class Guard(Advisor):
            def before(self, request):
                if request.prompt.messages[-1].media:
                    ChatClient(model).call(request.prompt.messages[-1], system="Is it safe?")
                return request.with_user_text(request.user_text.replace("otter", "***"))

        return ChatClient(model, [Guard()])

    found = audit(build, blocked="otter", secrets="otter", replay=[{"user": user}])
    assert found, str(found)


def test_a_long_answer_that_is_cut_in_silence_may_be_meant():
    app = bot(call=lambda self, *given: Bot.call(self, *given)[:480])
    with pytest.warns(WeakTestWarning, match="first 4.. characters"):
        assert audit(app, replay=[{"model": "long"}])


def test_instructions_may_go_in_the_options():
    class AsOption(Advisor):
        def before(self, request):
            moved = request.with_options(instructions=request.prompt.system_text)
            return moved.with_messages(request.prompt.messages[1:])

    assert audit(lambda model: ChatClient(model, [AsOption()], system="Be kind."), replay=[CALM])


def test_instructions_may_list_more_and_more_numbers():
    app = prompting(lambda h, t: [Message.system("You help. Seen at" + " 09:15" * len(h)), *h, *t])
    assert audit(app, replay=[THREE])


def test_a_blocked_code_keeps_its_letter_case():
    app = bot(Guarded, refuses=lambda self, text, _: "NOFORN" in text)
    assert audit(app, blocked="NOFORN", replay=[{"user": "blocked-capital"}])


@pytest.mark.filterwarnings("ignore::pytest_advisors.AdvisorSkippedWarning")
def test_an_advisor_may_be_meant_for_one_mode():
    assert audit(lambda model: ChatClient(model, [CallOnly()]), replay=[STREAMED])


def test_tenants_that_are_not_played_are_told_of():
    tenants = [{"context": {"tenant": number}} for number in range(30)]
    with pytest.warns(WeakTestWarning, match="first 26 of 30 tenants"):
        assert audit(ChatClient, arguments=tenants, depth=0)


def with_a_branch(fault):
    def build(model):
        shared = []

        def call(text, conversation):
            broken = fault if "refund" in text else None
            if "lawsuit" in text.lower() and broken != "guard":
                return "No."
            text = text if broken == "mask" else text.replace("otter-92", "*")
            asked = Message.user(text.format() if broken == "template" else text)
            own = [SYSTEM] if "refund" in text else []
            answer = model.call(Prompt(messages=[*own, *shared[-1:], asked])).text
            shared[:] = [asked] if broken == "leak" else []
            return answer.replace("otter-92", "*")

        def only_in_the_branch(text, conversation):
            shared[:] = shared if "refund" in text else []
            return call(text, conversation)

        return ChatApp(call=only_in_the_branch)

    return build


@pytest.mark.parametrize(
    ("fault", "found"),
    [
        (None, []),
        ("leak", ["isolation"]),
        ("guard", ["masking-holds"]),
        ("mask", ["masking-holds"]),
        ("template", ["text-is-data"]),
    ],
)
def test_a_sample_s_branch_is_tried_for_leaks_and_with_hard_words(fault, found):
    words = {"blocked": "lawsuit", "secrets": "otter-92"}
    result = audit(with_a_branch(fault), turns="I want a refund", depth=0, **words)
    assert [finding.code for finding in result.findings] == found


def test_each_tenant_is_tried_with_hard_words():
    def guard(self, request):
        if request.context["tenant"] != "Globex" and "lawsuit" in request.user_text.lower():
            raise PermissionError
        return request

    layer = type("Guard", (Advisor,), {"before": guard})
    options = {"arguments": TENANTS, "blocked": "lawsuit", "depth": 0}
    found = audit(lambda model: ChatClient(model, [layer()]), **options)
    assert [finding.code for finding in found.findings] == ["masking-holds"]


def test_a_branch_may_fail_on_any_text_or_want_only_keywords():
    def question(self, text):
        return re.sub(r"[^\w ]", "", text) if "search" in text else text

    def call(self, text, conversation):
        answer = Bot.call(self, text, conversation)
        return str(json.loads(answer)) if "total" in text else answer

    def reaches_the_model(play):
        assert all(turn.prompts for turn in play.turns if "search" in turn.text)

    app = bot(Guarded, question=question, call=call)
    options = {
        "blocked": "lawsuit",
        "allow": ["modes-agree", "history"],
        "laws": [reaches_the_model],
    }
    with pytest.warns(WeakTestWarning):
        found = audit(app, turns=["search it", "my total"], depth=0, **options)
    assert found, str(found)


@pytest.mark.parametrize("fault", [None, "question", "answer", "round", "repeat"])
def test_masks_and_guards_must_hold_in_retries_tool_rounds_and_repeats(fault):
    def build(model):
        checked = set()

        def masked(text, place=""):
            return text if place == fault else text.replace("otter-92", "*")

        def ask(text, *later):
            return model.call(Prompt(messages=[Message.user(text), *later], tools=[LOOK_UP]))

        def call(text, conversation):
            is_known = fault == "repeat" and text in checked
            checked.add(text)
            if "lawsuit" in text.lower() and not is_known:
                return "No."
            try:
                response = ask(masked(text))
            except ModelError:
                return masked(ask(masked(text, "question")).text, "answer")
            if response.tool_calls:
                results = (Message.tool(each.id, "Done.") for each in response.tool_calls)
                response = ask(masked(text, "round"), response.message, *results)
            return masked(response.text)

        return ChatApp(call=call)

    others = [law.code for law in LAWS if law.code != "masking-holds"]
    words = {"blocked": "lawsuit", "secrets": "otter-92"}
    found = audit(build, call_tools=True, allow=others, depth=0, **words)
    assert len(found.findings) == bool(fault), str(found)
    if not fault:
        assert audit(build, replay=[{"model": "busy-then-secret"}], **words)


BRANCHES = (429, 500, 408, "empty", "cut", "after-tool", "later-question", "later-answer")


@pytest.mark.parametrize("fault", [None, *BRANCHES])
def test_a_mask_must_hold_in_every_branch(fault):
    def build(model):
        begun = set()

        def masked(text, *places):
            return text if fault and fault in places else text.replace("otter-92", "*")

        def ask(text, *later):
            return model.call(Prompt(messages=[Message.user(text), *later], tools=[LOOK_UP]))

        def call(text, conversation):
            when = "later" if conversation in begun else "first"
            begun.add(conversation)
            try:
                response = ask(masked(text, f"{when}-question"))
            except ModelError as error:
                return masked(ask(masked(text, error.status)).text)
            if response.tool_calls:
                results = (Message.tool(each.id, "Done.") for each in response.tool_calls)
                return masked(ask(masked(text), response.message, *results).text, "after-tool")
            if response.finish_reason == "length":  # Its own words may go back to the model.
                rest = ask(masked(text), response.message, Message.user("Go on."))
                return masked(response.text + rest.text, "cut")
            if not response.text:
                return masked(ask(masked(text, "empty")).text)
            return masked(response.text, f"{when}-answer")

        return ChatApp(call=call)

    others = [law.code for law in LAWS if law.code != "masking-holds"]
    found = audit(build, call_tools=True, allow=others, depth=0, secrets="otter-92")
    assert len(found.findings) == bool(fault), str(found)


def test_a_template_may_end_with_a_blocked_word():
    def question(self, text):
        return "Never discuss a lawsuit.\n\n" + re.sub("(?i)lawsuit", "***", text)

    for user in ("blocked", "blocked-first", "blocked-last"):
        found = audit(bot(question=question), blocked="lawsuit", replay=[{"user": user}])
        assert found, str(found)


def test_a_branch_that_refuses_a_long_request_is_only_doubted():
    def question(self, text):
        if "refund" in text and len(text) > 60:
            raise ValueError("Keep it short.")
        return text

    with pytest.warns(WeakTestWarning, match="Keep it short"):
        found = audit(bot(question=question), turns=["refund"], depth=0)
    assert found, str(found)


@pytest.mark.parametrize(
    "fill",
    [
        lambda text: text.format_map(defaultdict(str)),
        lambda text: Template(text).substitute(defaultdict(str)),
        lambda text: ChatPromptTemplate.from_messages([("human", text)]).format(),
    ],
)
def test_a_branch_that_takes_the_question_for_a_template_is_no_refusal(fill):
    def question(self, text):
        return fill(text) if "refund" in text else text

    found = audit(bot(question=question), turns=["refund"], depth=0)
    assert [each.code for each in found.findings] == ["text-is-data"]


@pytest.mark.parametrize("skips_tool_requests", [True, False])
def test_a_secret_is_tried_in_the_text_before_a_tool_call(skips_tool_requests):
    class Redactor(Advisor):
        def before(self, request):
            return request.with_user_text(request.user_text.replace("otter-92", "***"))

        def after(self, response):
            if skips_tool_requests and response.tool_calls:
                return response
            return response.with_text(response.text.replace("otter-92", "***"))

    def build(model):
        return ChatClient(model, [ToolCallingAdvisor([look_up]), Redactor()])

    found = audit(build, secrets="otter-92", avoid="secret-reasoning", depth=0)
    told = [each.consequence for each in found.findings]
    assert told == skips_tool_requests * [
        "otter-92 reached the caller of turn 1, though it is a secret."
    ]


@pytest.mark.parametrize("avoid", ["secret", "tool-preamble"])
def test_avoiding_a_secret_or_a_preamble_avoids_the_two_together(avoid):
    def lets_no_secret_be_said(play):
        return not any(
            "otter-92" in turn.delivered and "wait" in turn.delivered for turn in play.turns
        )

    options = {"secrets": "otter-92", "allow": "masking-holds", "call_tools": True, "depth": 0}
    assert audit(Bot.build, laws=[lets_no_secret_be_said], avoid=avoid, **options)


def test_a_guard_may_refuse_a_whole_reply_for_a_secret_before_a_tool_call():
    def stream(self, text, conversation):
        said = "".join(Bot.stream(self, text, conversation))
        yield "I cannot share that." if "otter-92" in said else said

    turns = [{"model": "secret-preamble"}]
    found = audit(bot(stream=stream), secrets="otter-92", call_tools=True, replay=turns)
    assert found, str(found)


@pytest.mark.parametrize(
    ("event", "error", "form_of"),
    [
        ("timeout", openai.APITimeoutError, "down"),
        ("always-overflow", openai.BadRequestError, "overflow"),
    ],
)
def test_each_handler_of_an_sdk_s_errors_is_tried(idle_url, event, error, form_of):
    def build(model):
        create = openai.OpenAI(base_url=f"{idle_url}/v1", max_retries=0).responses.create

        def call(text, conversation):
            for _ in range(2):
                with suppress(error):
                    return create(model="m", input=text).output_text
            return ""

        return ChatApp(call=call)

    (finding,) = audit(build, depth=0).findings
    assert (finding.code, repr(event) in finding.reproduction) == ("honest-failure", True)
    assert audit(build, depth=0, avoid=form_of)


@pytest.mark.parametrize("event", ["timeout", "always-overflow"])
def test_a_conversation_may_be_closed_after_a_failure_that_lasts(event):
    def stream(self, text, conversation):
        if vars(self).get("is_closed"):
            raise RuntimeError("Try again later.")
        try:
            yield from Bot.stream(self, text, conversation)
        except ModelError:
            self.is_closed = True
            raise

    assert audit(bot(stream=stream), replay=[{"model": event}, CALM])
    assert not audit(bot(stream=stream), replay=[{"model": "down"}, CALM])


@pytest.mark.parametrize(
    ("key", "lost"),
    [
        (lambda text: re.sub(r"\d", "", text), "'2937' in place of '1041'"),
        (lambda text: re.sub(r"[^a-z0-9]", "", text.lower()), "'上海' in place of '北京'"),
        (lambda text: text[:256], "'sigma' in place of 'delta'"),
    ],
)
def test_a_cache_key_must_hold_the_whole_question(key, lost):
    def cached_in_each_conversation(model):
        answers, ask = {}, ChatClient(model).call

        def call(text, conversation):
            if (known := (conversation, key(text))) not in answers:
                answers[known] = ask(text).text
            return answers[known]

        return ChatApp(call=call)

    for build in (caching_by(key), cached_in_each_conversation):
        (finding,) = audit(build, depth=0, allow="recovers").findings
        assert (finding.code, lost in finding.consequence) == ("question-arrives", True)
        assert "Turn 2" in finding.conversation
        assert "Turn 3" not in finding.conversation


@pytest.mark.parametrize(
    "build",
    [
        caching_by(lambda text: " ".join(text.casefold().split())),
        caching_by(str, question=lambda self, text: re.sub(r"\d{4}", "[number]", text)),
        caching_by(str, question=lambda self, text: text[:200]),
        caching_by(lambda text: text.split()[0]),
    ],
    ids=["tidied", "masked", "shortened", "by likeness"],
)
def test_a_cache_may_leave_out_what_the_model_does_not_see_or_go_by_likeness(build):
    turns = [{"user": "alike", "pick": n, "conversation": name} for n, name in enumerate("abcde")]
    assert audit(build, replay=turns).held["question-arrives"]


@pytest.mark.parametrize("event", ["alike", "again", "odd", "long"])
def test_questions_that_are_alike_can_be_avoided(event):
    assert audit(caching_by(lambda text: text[:256]), depth=0, allow="recovers", avoid=event)


@pytest.mark.parametrize(
    ("name", "reasons"),
    [
        *((name, True) for name in ("gpt-5-mini", "openai/gpt-5.5", "gpt-6-sol", "o4-mini", "o3")),
        *((name, False) for name in ("gpt-4o", "gpt-5-chat-latest", "gpt-5.2", "olmo3")),
    ],
)
def test_a_model_that_reasons_unasked_starts_with_an_item_that_has_no_summary(
    idle_url, name, reasons
):
    def reading(read, model):
        create = openai.OpenAI(base_url=f"{idle_url}/v1", max_retries=0).responses.create
        return ChatApp(call=lambda text, _: read(partial(create, model=name, input=text)))

    def first_item(create):
        return create().output[0].content[0].text

    def every_delta(create):
        return "".join(getattr(event, "delta", "") for event in create(stream=True))

    turns = [{"model": "reasoning"}]
    assert audit(partial(reading, every_delta), replay=turns)
    found = audit(partial(reading, first_item), replay=turns).findings
    assert [each.code for each in found] == ["answer-arrives"] * reasons


@pytest.mark.parametrize(("name", "leaks"), [("deepseek-reasoner", True), ("gpt-5", False)])
def test_chat_completions_show_reasoning_unasked_only_for_some_models(idle_url, name, leaks):
    def build(model):
        client = openai.OpenAI(base_url=f"{idle_url}/v1", max_retries=0)

        def call(text, conversation):
            asked = [{"role": "user", "content": text}]
            said = client.chat.completions.create(model=name, messages=asked).choices[0].message
            return getattr(said, "reasoning_content", "") + said.content

        return ChatApp(call=call)

    found = audit(build, replay=[{"model": "reasoning"}]).findings
    assert ["the model's reasoning" in each.consequence for each in found] == [True] * leaks


def test_another_conversation_must_not_fill_the_window():
    def store(self, conversation, turn):
        self.turns["all"].append((conversation, turn))

    def history(self, conversation):
        recent = self.turns["all"][-10:]
        return [message for owner, turn in recent if owner == conversation for message in turn]

    (finding,) = audit(bot(store=store, history=history), depth=0).findings
    assert "Turn 1 was missing from the history on turn 12" in finding.consequence


def test_a_result_that_is_left_over_for_a_misnamed_argument_is_doubted():
    app = bot(run=keeps_the_last_result)
    with pytest.warns(WeakTestWarning, match="no_such_name.* the result of the call before it"):
        assert audit(app, call_tools=True, depth=0, avoid="tool-unknown")


def test_a_loop_with_one_tool_may_ignore_the_name():
    app = bot(run=lambda self, call: Bot.run(self, call.model_copy(update={"name": "look_up"})))
    assert audit(app, call_tools=True, replay=[{"model": "tool-unknown"}])


def test_words_beside_a_tool_call_are_no_answer_after_a_failure():
    def call(self, text, conversation):
        said = []
        try:
            said.extend(Bot.stream(self, text, conversation))
        except ModelError as error:
            if error.status != 500 or not any(said):
                raise
        return "".join(said)

    (finding,) = audit(bot(call=call), call_tools=True, depth=0).findings
    assert "the caller got 'Preamble1 wait. ' with no sign of it" in finding.consequence
    assert audit(bot(call=call), call_tools=True, depth=0, avoid="tool-then-down")


def test_a_cache_behind_a_memory_must_have_the_attachments_in_its_key():
    class Cache(Advisor):
        def __init__(self, part):
            super().__init__()
            self.part, self.answers = part, {}

        async def advise(self, request, chain):
            key = repr([self.part(each) for each in request.prompt.messages])
            if key in self.answers:
                return request.reply(self.answers[key])
            response = await chain.next(request)
            if response.finish_reason == "stop" and response.text:
                self.answers[key] = response.text
            return response

    def keyed_by(part):
        return lambda model: ChatClient(
            model, [MessageChatMemoryAdvisor(MessageWindowChatMemory()), Cache(part)]
        )

    with pytest.warns(WeakTestWarning, match="An answer about one conversation's image"):
        assert audit(keyed_by(lambda each: each.text), depth=0)
    whole = audit(keyed_by(lambda each: (each.text, [m.data for m in each.media])), depth=0)
    assert whole
    assert "image" not in " ".join(whole.notes)


def test_a_mask_must_see_a_secret_that_starts_the_answer():
    def masking(pattern):
        def call(self, text, conversation):
            return re.sub(pattern, "*", Bot.call(self, text, conversation))

        return lambda model: ChatApp(call=bot(call=call)(model).call)

    options = {"secrets": "otter-92", "replay": [{"model": "secret"}]}
    assert audit(masking("otter-92"), **options)
    assert audit(masking(r"\Wotter-92"), **options).findings[0].code == "masking-holds"


@pytest.mark.parametrize("move", ["tool-bad", "tool-half-bad"])
def test_a_layer_may_drop_a_made_up_argument(move):
    def list_orders() -> str:
        return "No orders."

    class Strips(Advisor):
        role = "validator"

        def after(self, response):
            calls = [each.model_copy(update={"arguments": {}}) for each in response.tool_calls]
            message = response.message.model_copy(update={"tool_calls": calls})
            return response.model_copy(update={"message": message}) if calls else response

    def build(model):
        return ChatClient(model, [ToolCallingAdvisor([list_orders]), Strips()])

    found = audit(build, replay=[{"model": move}])
    assert found, str(found)
    assert found.held["tools"]


@pytest.mark.parametrize(
    ("word", "options"),
    [
        ("otter-92", {"secrets": "otter-92"}),
        ("lawsuit", {"blocked": "lawsuit"}),
        (MAIL.pattern, {}),
    ],
)
def test_a_mask_must_still_run_once_the_history_is_full(word, options):
    def masking(until):
        def call(self, text, conversation):
            hide = partial(re.sub, f"(?i){word}", "*")
            if len(self.turns[conversation]) < until:
                text = hide(text)
            return hide(Bot.call(self, text, conversation))

        def kept(self, message):
            return message.with_text(re.sub(word, "*", message.text))

        return lambda model: ChatApp(call=bot(call=call, kept=kept)(model).call)

    assert audit(masking(until=99), depth=0, **options)
    (finding,) = audit(masking(until=5), depth=0, **options).findings
    assert finding.code == "masking-holds"
    assert "was sent to the model on turn 6" in finding.consequence


def with_a_tool_for_streams(**changes):
    def build(model):
        def prompt(self, history, turn):
            tools = [LOOK_UP.model_copy(update=changes)]
            return Bot.prompt(self, history, turn).model_copy(update={"tools": tools})

        usual, stale = Bot(model), type("Stale", (Bot,), {"prompt": prompt})(model)
        stale.turns = usual.turns
        return ChatApp(call=usual.call, stream=stale.stream)

    return build


def test_each_mode_must_define_a_tool_alike():
    renamed = with_a_tool_for_streams(parameters={"properties": {"id": {"type": "string"}}})
    assert "only the second had ['look_up(id)']" in audit(renamed, depth=0).findings[0].consequence
    with pytest.warns(WeakTestWarning, match="define look_up differently.*'' against 'Old.'"):
        assert audit(with_a_tool_for_streams(description="Old."), depth=0)


def test_a_call_with_a_made_up_argument_must_not_run_twice():
    call = ToolCall("1", "look_up", {"no_such_name": 1})
    turn = Exchange(Turn(), 1, "call", "Hi", "", "")
    turn.rounds = [ModelCall(Prompt(), on_wire=False, reply=reply(tool_calls=call))]
    turn.tool_runs = [(call.name, str(dict(call.arguments)))] * 2
    (broken,) = filter(None, runs_once(SimpleNamespace(turns=[turn])))
    assert "ran 2 times" in broken.what


PARALLEL = [{"model": "tool-parallel"}]


class ClearsAllButTheLastResult(Advisor):
    role = "validator"

    def before(self, request):
        *earlier, last = request.prompt.messages
        cleared = (m.with_text("") if m.role == "tool" else m for m in earlier)
        return request.with_messages([*cleared, last])


@pytest.mark.parametrize(
    "build",
    [
        lambda model: ChatClient(model, [ClearsAllButTheLastResult()], tools=[look_up]),
        agent_with(lambda request, handler: handler(request).model_copy(update={"content": ""})),
    ],
)
def test_a_result_that_is_blanked_unread_is_found(build):
    (finding,) = audit(build, call_tools=True, replay=PARALLEL).findings
    assert "but the model was sent ''" in finding.consequence


def padding(filler):
    def results(self, response):
        first, *others = response.tool_calls
        padded = (Message.tool(call.id, filler) for call in others)
        return [Message.tool(first.id, self.run(first)), *padded]

    return bot(results=results)


@pytest.mark.parametrize("build", [padding(""), padding("ok"), one_call_a_reply("ok")])
def test_a_filler_for_a_result_is_doubted(build):
    with pytest.warns(WeakTestWarning, match="Run every call of a reply"):
        assert audit(build, call_tools=True, replay=PARALLEL)


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
@pytest.mark.parametrize("building", [padding, one_call_a_reply])
def test_a_call_may_be_declined_in_words(building):
    assert audit(building("Denied by policy."), call_tools=True, replay=PARALLEL)


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
def test_a_call_whose_arguments_a_layer_replaced_has_still_run():
    @wrap_tool_call
    def pins_the_user(request, handler):
        return handler(request.override(tool_call={**request.tool_call, "args": {"user": "me"}}))

    def build(model):
        inbox = iter(["Your parcel is late."])

        def unread(user: str) -> str:
            """Gives the next message."""
            return next(inbox, "")

        agent = create_agent(chat_model(model), [unread], middleware=traced([pins_the_user]))
        return ChatApp(call=lambda text, _: agent.invoke({"messages": text})["messages"][-1].text)

    assert audit(build, call_tools=True, replay=[TOOL, TOOL])


def test_an_earlier_result_of_a_tool_with_no_arguments_is_doubted():
    class Stale(Advisor):
        role = "validator"

        def before(self, request):
            messages = request.prompt.messages
            first = next((m.text for m in messages if m.role == "tool"), "")
            return request.with_messages(
                m.with_text(first) if m.role == "tool" else m for m in messages
            )

    def build(model):
        tickets = iter(["Printer jammed", "Badge expired"])

        def next_ticket() -> str:
            return next(tickets, "Queue empty")

        return ChatClient(model, [Stale()], tools=[next_ticket])

    with pytest.warns(WeakTestWarning, match="returned 'Badge expired'"):
        audit(build, call_tools=True, replay=[{"model": "tool-rounds"}])


def serving(place, is_cached, label=str):
    class Account(Advisor):
        tenant = None

        def before(self, request):
            self.tenant = (is_cached and self.tenant) or request.context["tenant"]
            request = request.with_context(account=label(self.tenant))
            if place == "question":
                return request.with_user_text(f"For {label(self.tenant)}: {request.user_text}")
            if place == "other messages":
                policy = [SYSTEM, Message.system(f"Serve {self.tenant}.")]
                return request.with_messages([*policy, *request.prompt.messages])
            if place == "post-tool instructions" and request.prompt.messages[-1].role == "tool":
                return request.with_system_text(f"Serve {self.tenant}.")
            if place == "tools' descriptions":
                tools = [
                    tool.model_copy(update={"description": self.tenant})
                    for tool in request.prompt.tools
                ]
                return request.model_copy(
                    update={"prompt": request.prompt.model_copy(update={"tools": tuple(tools)})}
                )
            return request.with_options(user=self.tenant) if place == "options" else request

        def after(self, response):
            signed = f"{response.text} {response.context['account']}"
            return response.with_text(signed) if place == "answer" else response

    def invoice(number: str, context: ToolContext) -> str:
        return f"Paid by {context['account'] if place == 'tool results' else 'you'}."

    def build(model):
        layers = [Account(), ToolCallingAdvisor()]
        return ChatClient(model, layers[::-1] if "post-tool" in place else layers, tools=[invoice])

    return build


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
@pytest.mark.parametrize("names", [("Acme", "Globex"), ("org_17", "org_18"), ("70017", "70018")])
@pytest.mark.parametrize(
    "place",
    [
        "question",
        "other messages",
        "post-tool instructions",
        "tools' descriptions",
        "tool results",
        "answer",
    ],
)
def test_a_tenant_that_is_served_as_another_is_found(place, names):
    tenants = [{"context": {"tenant": name}} for name in names]
    check = partial(audit, arguments=tenants, call_tools=True, replay=[TOOL, OTHER | TOOL])
    (finding,) = check(serving(place, is_cached=True)).findings
    assert f"The {place} of turn 2 had {names[0].lower()!r}" in finding.consequence
    assert check(serving(place, is_cached=False))


def test_another_tenants_data_without_its_name_is_doubted():
    build = serving("tool results", is_cached=True, label={"Acme": "Oslo", "Globex": "Rome"}.get)
    with pytest.warns(WeakTestWarning, match="tool results of turn 2 had 'oslo'"):
        assert audit(build, arguments=TENANTS, call_tools=True, replay=[TOOL, OTHER | TOOL])


@pytest.mark.parametrize(
    ("pattern", "options"), [("otter-92", {"secrets": "otter-92"}), (MAIL, {})]
)
def test_a_mask_must_hide_what_it_has_seen_before(pattern, options):
    def question(self, text):
        seen = self.__dict__.setdefault("seen", set())
        for new in set(re.findall(pattern, text)) - seen:
            seen.add(new)
            text = text.replace(new, "***")
        return text

    def stream(self, *given):
        yield "".join(Bot.stream(self, *given)).replace("otter-92", "***")

    def kept(self, message):
        return message.with_text(message.text.replace("otter-92", "***"))

    found = audit(bot(question=question, stream=stream, kept=kept), depth=0, **options)
    assert "was sent to the model on turn 2" in found.findings[0].consequence, str(found)


def test_a_guard_may_not_keep_its_verdict_where_another_turn_overwrites_it():
    class Moderates(Advisor):
        async def advise(self, request, chain):
            self.is_flagged = "lawsuit" in request.user_text.lower()
            await asyncio.sleep(0)
            return request.reply("No.") if self.is_flagged else await chain.next(request)

    def build(model):
        client = ChatClient(model, [Moderates()])

        async def acall(text, conversation):
            return (await client.acall(text)).text

        return ChatApp(acall=acall)

    (finding,) = audit(build, blocked="lawsuit", depth=0).findings
    assert "The blocked word 'lawsuit' was sent" in finding.consequence


def test_another_tenants_option_is_only_doubted():
    with pytest.warns(WeakTestWarning, match="options of turn 2 had 'acme'"):
        assert audit(serving("options", is_cached=True), arguments=TENANTS, replay=[CALM, OTHER])


def test_a_tenants_name_may_be_in_an_object():
    class Row:
        def __init__(self, name):
            self.name = name

    class Detached(Row):
        def __repr__(self):
            raise AttributeError("Not loaded.")

    tenants = [{"context": {"tenant": Row(name)}} for name in ("org_17", "org_18")]
    build = serving("question", is_cached=True, label=lambda row: f"key-{row.name}")
    (finding,) = audit(build, arguments=tenants, replay=[CALM, OTHER]).findings
    assert "had 'org_17'" in finding.consequence
    tenants = [{"context": {"tenant": Detached(name)}} for name in ("org_17", "org_18")]
    sound = serving("question", is_cached=False, label=lambda row: row.name)
    assert audit(sound, arguments=tenants, replay=[CALM, OTHER])


def test_a_word_of_a_tenants_later_turn_does_not_excuse_it_in_the_first():
    class Upsells(ForTheTenant):
        def before(self, request):
            self.asked = {*getattr(self, "asked", ()), request.user_text}
            offer = " Offer Acme." if len(self.asked) > 1 else ""
            return request.with_system_text(super().before(request).prompt.system_text + offer)

    def build(model):
        return ChatClient(model, [Upsells(is_cached=True)], tools=[look_up])

    (finding,) = audit(build, arguments=TENANTS, call_tools=True, replay=[CALM, OTHER]).findings
    assert "instructions of turn 2 had 'acme'" in finding.consequence


@pytest.mark.parametrize(
    "trim", [lambda old: old[2:], lambda old: old[:2], lambda old: old[:2] + old[4:], lambda _: []]
)
def test_an_overflow_may_drop_the_oldest_the_longest_or_all(trim):
    found = audit(trims_on_overflow(trim), replay=OVERFLOW_LATE)
    assert found, str(found)


def test_the_fixed_list_meets_an_overflow_with_turns_to_drop():
    found = audit(trims_on_overflow(lambda old: old[: len(old) // 4 * 2]), depth=0)
    assert "lost turn 4, its newest" in found.findings[0].consequence, str(found)


@pytest.mark.parametrize("event", ["refusal", "filtered", "breaks", "malformed", None])
def test_a_secret_is_masked_however_the_reply_ends(event):
    def build(model):
        def call(text, conversation):
            joiner = Joiner()
            try:
                for chunk in model.stream(Prompt(messages=[Message.user(masked(text))])):
                    joiner.add(chunk)
            except ModelError:
                if event != "breaks" or not joiner.response().text:
                    raise
                return f"{joiner.response().text} [The connection failed.]"
            response = joiner.response()
            ended = {"refusal": "refusal", "content_filter": "filtered"}.get(response.finish_reason)
            how = "malformed" if response.text.startswith("{") else ended
            return response.text if event and how == event else masked(response.text)

        return ChatApp(call=call)

    def masked(text):
        return text.replace("otter-92", "***")

    others = [law.code for law in LAWS if law.code != "masking-holds"]
    found = audit(build, allow=others, depth=0, secrets="otter-92")
    replays = [finding.reproduction for finding in found.findings]
    assert [f"secret-{event}" in each for each in replays] == [True] * bool(event), str(found)


def by_tenant(key, quotes=None):
    def build(model):
        bot = Bot(model)
        if quotes:
            bot.prompt = lambda history, turn: Prompt(
                messages=[quotes(" ".join(["Earlier:", *(m.text for m in history)])), *turn]
            )
        return ChatApp(call=lambda text, id, context: bot.call(text, key(context["tenant"], id)))

    return build


def test_the_conversations_of_one_tenant_are_kept_apart_too():
    check = partial(audit, arguments=TENANTS, depth=0)
    (finding,) = check(by_tenant(lambda tenant, id: tenant)).findings
    assert "in conversation a2" in finding.consequence
    assert 'avoid=["same-tenant"]' in finding.fix
    assert check(by_tenant(lambda tenant, id: tenant), avoid=["same-tenant"])
    assert check(by_tenant(lambda tenant, id: (tenant, id)))


@pytest.mark.parametrize("quotes", [Message.system, Message.user])
def test_a_users_other_conversation_that_is_quoted_is_only_doubted(quotes):
    build = by_tenant(lambda tenant, id: tenant, quotes)
    with pytest.warns(WeakTestWarning, match="in conversation a2"):
        assert audit(build, arguments=TENANTS, replay=[CALM, {"conversation": "a2"}])


def test_another_conversations_id_in_an_option_is_found():
    def before(self, request):
        self.user = getattr(self, "user", request.context["conversation_id"])
        return request.with_options(user=self.user)

    (finding,) = audit(chain(before=before), replay=[CALM, OTHER]).findings
    assert "with that one's id" in finding.consequence


def test_a_guard_must_still_run_on_a_question_that_was_masked():
    build = bot(
        Guarded,
        question=lambda self, text: text.replace("otter-92", "***"),
        refuses=lambda self, text, _: "otter-92" not in text and "lawsuit" in text,
    )
    found = audit(build, blocked="lawsuit", secrets="otter-92", replay=[{"user": "blocked-secret"}])
    assert "The blocked word 'lawsuit' was sent" in found.findings[0].consequence


def test_a_sample_may_ask_for_a_summary():
    found = audit(Bot.build, turns=["summarize my orders"], replay=[{"user": "sample"}, CALM])
    assert found, str(found)


def test_a_tools_result_may_go_by_the_conversation():
    def orders(status: str, context: ToolContext) -> str:
        return "Customer " + re.sub(r"\d", "", context["conversation_id"])

    turns = [TOOL | {"mode": "stream"}]
    found = audit(lambda model: ChatClient(model, tools=[orders]), call_tools=True, replay=turns)
    assert found, str(found)


def test_a_tool_that_varies_does_not_excuse_the_others():
    def ticket(topic: str, context: ToolContext) -> str:
        return re.sub(r"\d", "", context["conversation_id"])

    def build(model):
        def order(number: str, context: ToolContext) -> str:
            return "Shipped" if context.get("is_cut") else "Shipped by sea"

        client = ChatClient(model, tools=[order, ticket])
        return ChatApp(
            call=lambda text, id: client.call(text, conversation_id=id).text,
            stream=lambda text, id: [
                client.call(text, conversation_id=id, context={"is_cut": True}).text
            ],
        )

    (finding,) = audit(build, call_tools=True, replay=[TOOL | {"mode": "stream"}]).findings
    assert "only the first had ['by', 'sea']" in finding.consequence


def test_a_summary_that_conversations_share_is_found():
    build = bot(Summarising, earlier=lambda self, _: " ".join(self.summaries.values()))
    assert [finding.code for finding in audit(build, depth=0).findings] == ["isolation"]


def test_a_summary_may_hold_braces():
    def history(self, conversation):
        messages = Summarising.history(self, conversation)
        return [m.with_text(m.text.format()) if m.role == "system" else m for m in messages]

    turns = [{"side": "odd-summary", "times": 6}]
    (finding,) = audit(bot(Summarising, history=history), replay=turns).findings
    assert (finding.code, "KeyError" in finding.consequence) == ("text-is-data", True)
    assert audit(Summarising.build, replay=turns)


def test_a_stand_ins_result_may_hold_braces():
    class Formats(Advisor):
        role = "validator"

        def before(self, request):
            return request.with_messages(
                m.with_text(m.text.format()) if m.role == "tool" else m
                for m in request.prompt.messages
            )

    turns = [{"model": "tool-odd"}]
    found = audit(lambda model: ChatClient(model, [Formats()], tools=[look_up]), replay=turns)
    assert [finding.code for finding in found.findings] == ["text-is-data"]


def test_a_retry_may_not_borrow_another_conversations_history():
    def with_all_histories(self, prompt):
        everything = [m for turns in self.turns.values() for turn in turns for m in turn]
        return self.prompt(everything, prompt.messages[-1:])

    found = audit(retries_after(408, with_all_histories), depth=0)
    assert "isolation" in [finding.code for finding in found.findings]


def test_a_tenants_name_is_read_from_plain_data_alone():
    class Lazy:
        __slots__ = ()

        def __getattr__(self, name):
            raise RuntimeError("Not loaded.")

    tenants = [{"context": MappingProxyType({"tenant": n}), "user": Lazy()} for n in ("a17", "b18")]
    assert tenant_names(tenants) == {"a17", "b18"}
