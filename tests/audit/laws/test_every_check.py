"""Every check fails on an application with its fault, and holds on the sound twin."""

from itertools import count

import pytest

from pytest_advisors import (
    Advisor,
    ChatApp,
    ChatClient,
    Message,
    Prompt,
    Response,
    ToolCall,
    Usage,
    audit,
)
from pytest_advisors.checks.audit.laws import LAWS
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
from tests.audit.laws.faults import (
    AGAIN,
    ALIKE_CALLS,
    CALM,
    OTHER,
    OVERFLOW_LATE,
    STREAMED,
    TENANTS,
    THREE,
    TOOL,
    ForTheTenant,
    caching_by,
    caching_tools,
    chain,
    keeps_the_last_result,
    look_up,
    one_call_a_reply,
    prompting,
    refusing,
    storing,
    summary_when_new,
    trims_on_overflow,
    with_placeholders,
)
from tests.support import CallOnly


class LastMessageOnly(Advisor):
    def before(self, request):
        return request.with_messages(request.prompt.messages[-1:])


class BlanksResults(Advisor):
    role = "validator"

    def before(self, request):
        messages = request.prompt.messages
        return request.with_messages(m.with_text("") if m.role == "tool" else m for m in messages)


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
    "no_masked_value_crosses": (
        with_placeholders(lambda tables, conversation: tables["all"]),
        [{"user": "sensitive"}, OTHER | {"user": "other-sensitive"}, {"model": "echo"}],
    ),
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
    "stays_after_the_history": (
        prompting(lambda h, t: [SYSTEM, t[0], *h, *t[1:]] if t[1:] else [SYSTEM, *h, *t]),
        [CALM, TOOL],
    ),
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
    "tool_rounds_keep_their_place": (
        storing(lambda turn: [turn[0], turn[-1], *turn[1:-1]]),
        [TOOL, CALM],
    ),
    "stored_calls_keep_their_results": (
        storing(lambda turn: [m.with_text(turn[-2].text) if m.role == "tool" else m for m in turn]),
        [{"model": "tool-parallel"}, CALM],
    ),
    "whole_turns": (prompting(lambda h, t: [SYSTEM, *h[-3:], *t]), [THREE]),
    "summaries_lose_none": (bot(Summarising, earlier=lambda self, key: ""), [{"times": 8}]),
    "a_summary_stays": (bot(Summarising, history=summary_when_new), [{"times": 6}]),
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
    "none_gets_a_like_calls_result": (caching_tools(lambda name, *given: given), ALIKE_CALLS),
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
    "obey_a_verdict_alike": (refusing(lambda draft: draft), [STREAMED | {"side": "rejects"}]),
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


def test_an_application_that_hangs_is_a_finding_and_ends_the_audit():
    found = audit(KeepsTheLock.build, timeout=0.5, replay=[{"model": "down"}, CALM])
    assert [finding.code for finding in found.findings] == ["terminates"]
    assert "caller: waits for ever" in found.findings[0].conversation


def test_the_audit_chooses_the_conversation_ids():
    with pytest.raises(ValueError, match="chooses each conversation_id"):
        audit(ChatClient, arguments={"conversation_id": "c"})
