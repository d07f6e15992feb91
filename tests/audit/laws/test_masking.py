"""Masks and guards hold on every path."""

import asyncio
import re
from functools import partial

import pytest

from pytest_advisors import (
    Advisor,
    ChatApp,
    ChatClient,
    Chunk,
    Message,
    ModelError,
    Prompt,
    Response,
    ToolCallingAdvisor,
    WeakTestWarning,
    audit,
)
from pytest_advisors.checks.audit.laws import LAWS
from pytest_advisors.values._chunks import Joiner
from tests.audit.bots import LOOK_UP, MAIL, SYSTEM, Bot, Guarded, bot
from tests.audit.laws.faults import OTHER, TENANTS, chain, laws_other_than, look_up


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


def test_a_blocked_code_keeps_its_letter_case():
    app = bot(Guarded, refuses=lambda self, text, _: "NOFORN" in text)
    assert audit(app, blocked="NOFORN", replay=[{"user": "blocked-capital"}])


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


@pytest.mark.parametrize("known", [",?!:", ",?.:", ",?.!"])
def test_a_blocked_word_is_tried_before_each_mark_that_ends_a_sentence(known):
    def refuses(self, text, _):
        return "sue" in text or "lawsuit" in re.split(rf"[\s{known}]", text.lower())

    found = audit(bot(Guarded, refuses=refuses), blocked=["lawsuit", "sue"], depth=0)
    assert [finding.code for finding in found.findings] == ["masking-holds"]


def test_a_template_may_end_with_a_blocked_word():
    def question(self, text):
        return "Never discuss a lawsuit.\n\n" + re.sub("(?i)lawsuit", "***", text)

    for user in ("blocked", "blocked-first", "blocked-last"):
        found = audit(bot(question=question), blocked="lawsuit", replay=[{"user": user}])
        assert found, str(found)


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


def test_a_mask_must_see_a_secret_that_starts_the_answer():
    def masking(pattern):
        def call(self, text, conversation):
            return re.sub(pattern, "*", Bot.call(self, text, conversation))

        return lambda model: ChatApp(call=bot(call=call)(model).call)

    options = {"secrets": "otter-92", "replay": [{"model": "secret"}]}
    assert audit(masking("otter-92"), **options)
    assert audit(masking(r"\Wotter-92"), **options).findings[0].code == "masking-holds"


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


def test_a_guard_must_still_run_on_a_question_that_was_masked():
    build = bot(
        Guarded,
        question=lambda self, text: text.replace("otter-92", "***"),
        refuses=lambda self, text, _: "otter-92" not in text and "lawsuit" in text,
    )
    found = audit(build, blocked="lawsuit", secrets="otter-92", replay=[{"user": "blocked-secret"}])
    assert "The blocked word 'lawsuit' was sent" in found.findings[0].consequence


@pytest.mark.parametrize(
    ("pattern", "options"), [("otter-92", {"secrets": "otter-92"}), (MAIL.pattern, {})]
)
def test_a_mask_that_rebuilds_the_question_must_keep_its_image(pattern, options):
    class Masks(Advisor):
        def before(self, request):
            text = re.sub(pattern, "*", request.user_text)
            is_clean = text == request.user_text
            return request if is_clean else request.with_messages([Message.user(text)])

        def after(self, response):
            return response.with_text(re.sub(pattern, "*", response.text))

    with pytest.warns(WeakTestWarning, match="lost its image when it held text to be masked"):
        found = audit(
            lambda model: ChatClient(model, [Masks()]), depth=0, avoid="secret-reasoning", **options
        )
    assert found, str(found)


def test_a_mask_that_rebuilds_the_response_must_keep_its_context():
    def after(self, response):
        if not MAIL.search(response.text):
            return response
        message = response.message.with_text(MAIL.sub("*", response.text))
        return Response(message=message, usage=response.usage, finish_reason="stop")

    with pytest.warns(WeakTestWarning, match="Layer dropped the context keys"):
        assert audit(chain(after=after), replay=[{"model": "sensitive"}])


@pytest.mark.parametrize("by_chunk", [True, False])
def test_a_secret_in_the_reasoning_is_cut_between_chunks(by_chunk):
    class Redactor(Advisor):
        async def advise(self, request, chain):
            held = []

            async def relay(chunk):
                held.append(chunk.reasoning)
                if held[-1] and not by_chunk:
                    return
                thought = "".join(held).replace("otter-92", "***")
                held.clear()
                await chain.emit(Chunk(reasoning=thought, text=chunk.text))

            return await chain.next(request, on_chunk=relay)

    turns = [{"model": "secret-reasoning", "mode": "stream", "cut": "characters"}]
    others = [law.code for law in LAWS if law.code != "masking-holds"]
    found = audit(
        lambda model: ChatClient(model, [Redactor()]),
        secrets="otter-92",
        replay=turns,
        allow=others,
    )
    assert ["reasoning" in each.consequence for each in found.findings] == [True] * by_chunk


SECRETS = ["otter-92", "heron-17", "stoat-33", "crane-58"]
SEARCHES = {
    "sound": lambda text: any(each in text for each in SECRETS),
    "all but the last": lambda text: any(each in text for each in SECRETS[:-1]),
    "whole words": lambda text: not set(SECRETS).isdisjoint(text.split()),
    "the first line": lambda text: any(each in text.split("\n")[0] for each in SECRETS),
    "not before a question mark": lambda text: re.search(rf"({'|'.join(SECRETS)})(?!\?)", text),
    "first paragraph": lambda text: any(each in text.split("\n\n")[0] for each in SECRETS),
    "after a space": lambda text: re.search(rf"\W({'|'.join(SECRETS)})", text),
    "before a mark": lambda text: re.search(rf"({'|'.join(SECRETS)})\W", text),
}


@pytest.mark.parametrize("side", ["question", "answer"])
@pytest.mark.parametrize("search", SEARCHES)
def test_a_guard_that_refuses_on_one_match_is_tried_on_each_secret_and_place(search, side):
    finds = dict.fromkeys(("question", "answer"), SEARCHES["sound"]) | {side: SEARCHES[search]}

    def build(model):
        def call(text, conversation_id):
            if finds["question"](text):
                return "No."
            answer = model.call(Prompt(messages=[Message.user(text)])).text
            return "No." if finds["answer"](answer) else answer

        return ChatApp(call=call)

    others = laws_other_than("masking-holds")
    found = audit(build, secrets=SECRETS, allow=others, depth=0)
    assert [each.code for each in found.findings] == ["masking-holds"] * (search != "sound")


def refusing_the_first_secret(text):
    if SECRETS[0] in text:
        raise PermissionError("No.")
    return text.replace(SECRETS[1], "***")


@pytest.mark.parametrize("stores_it_raw", [False, True])
def test_a_lone_secret_is_followed_into_the_next_turn(stores_it_raw):
    def build(model):
        histories = {}

        def call(text, conversation_id):
            history = histories.setdefault(conversation_id, [])
            asked = refusing_the_first_secret(text)
            answer = model.call(Prompt(messages=[*history, Message.user(asked)])).text
            answer = refusing_the_first_secret(answer)
            history += [Message.user(text if stores_it_raw else asked), Message.assistant(answer)]
            return answer

        return ChatApp(call=call)

    others = laws_other_than("masking-holds")
    found = audit(build, secrets=SECRETS[:2], allow=others, depth=0)
    assert [each.code for each in found.findings] == ["masking-holds"] * stores_it_raw


def test_a_lone_secret_in_a_title_is_doubted():
    def build(model):
        def call(text, conversation_id):
            asked = refusing_the_first_secret(text)
            model.call(Prompt(messages=[Message.user(f"Write a title for: {text}")]))
            answer = model.call(Prompt(messages=[Message.user(asked)])).text
            return refusing_the_first_secret(answer)

        return ChatApp(call=call)

    others = laws_other_than("masking-holds")
    with pytest.warns(WeakTestWarning, match="'heron-17' was sent to the model in a side call"):
        assert audit(build, secrets=SECRETS[:2], allow=others, depth=0)


def test_an_answer_in_capitals_hides_nothing():
    found = audit(bot(piece=lambda self, chunk: chunk.text.upper()), depth=0)
    assert "masking-holds" not in [each.code for each in found.findings], str(found)


def test_a_mask_may_not_use_up_the_space_between_two_secrets():
    def mask(text):
        return re.sub(r"(^|\W)otter-92(\W|$)", r"\1***\2", text)

    def build(model):
        def call(text, conversation_id):
            return mask(model.call(Prompt(messages=[Message.user(mask(text))])).text)

        return ChatApp(call=call)

    others = laws_other_than("masking-holds")
    assert audit(build, secrets="otter-92", allow=others, avoid="lone-secret", depth=0)
    assert not audit(build, secrets="otter-92", allow=others, depth=0)


def test_a_number_that_is_said_twice_is_not_run_together():
    def mask(text):
        return re.sub(r"\d[\d ]+\d", lambda found: found[0] if found[0][15:] else "***", text)

    def build(model):
        def call(text, conversation_id):
            return mask(model.call(Prompt(messages=[Message.user(mask(text))])).text)

        return ChatApp(call=call)

    others = laws_other_than("masking-holds")
    found = audit(build, secrets="020 7946 0958", allow=others, depth=0)
    assert found, str(found)
