"""What the audit finds in code that runs only after one kind of failure."""

import asyncio
from contextlib import suppress
from functools import partial

import openai
import pytest

import pytest_advisors as pa
from pytest_advisors import ChatApp, ChatClient, Message, ModelError, WeakTestWarning, audit
from tests.audit.bots import Bot, bot
from tests.support import advisor


def look_up(order: str) -> str:
    return f"Shipped: {order}"


def retrying(status, *, outside, edit=lambda messages: messages):
    async def Retry(request, chain):
        try:
            return await chain.next(request, hold=True)
        except ModelError as error:
            if error.status != status:
                raise
            return await chain.next(request.with_messages(edit(request.prompt.messages)), hold=True)

    layers = [advisor(Retry), pa.ToolCallingAdvisor([look_up])]
    return partial(ChatClient, advisors=layers if outside else layers[::-1])


@pytest.mark.parametrize("status", [429, 408, None])
def test_a_retry_after_a_tool_round_must_not_run_the_tool_again(status):
    assert audit(retrying(status, outside=False), depth=0)
    (finding,) = audit(retrying(status, outside=True), depth=0).findings
    assert "the tool would run twice" in finding.consequence


@pytest.mark.parametrize("event", ["limited", "tool-then-busy", "tool-then-down"])
def test_a_failure_after_a_tool_round_can_be_avoided(event):
    assert audit(retrying(429, outside=True), depth=0, avoid=event)


def test_a_retry_may_have_a_result_as_plain_text():
    def as_text(messages):
        return [Message.user("\n".join(each.text for each in messages))]

    found = audit(
        retrying(429, outside=False, edit=as_text), replay=[{"model": "tool-then-limited"}]
    )
    assert found.held["tools"]


def test_a_trim_after_an_overflow_must_keep_a_result_with_its_call():
    trims = retrying(400, outside=False, edit=lambda messages: messages[-1:])
    assert [each.code for each in audit(trims, depth=0).findings] == ["valid-prompt"]
    with pytest.warns(WeakTestWarning, match="began again without the result"):
        assert audit(retrying(400, outside=True), depth=0)


def test_reasoning_does_not_stand_in_for_an_answer():
    def build(model):
        def call(text, conversation):
            said = model.call(pa.Prompt(messages=[Message.user(text)])).message
            return said.text or said.reasoning

        return ChatApp(call=call)

    (finding,) = audit(build, depth=0).findings
    assert "which is the model's reasoning" in finding.consequence
    assert audit(build, depth=0, avoid="reasoning")


@pytest.mark.parametrize("reason", ["refusal", "content_filter"])
def test_asking_again_after_a_refusal_must_end(reason):
    async def Insists(request, chain):
        while (response := await chain.next(request, hold=True)).finish_reason == reason:
            pass
        return response

    (finding,) = audit(partial(ChatClient, advisors=[advisor(Insists)]), depth=0).findings
    assert "more than 100 times" in finding.consequence


def test_bad_tool_calls_must_count_towards_the_limit():
    def rounds(self):
        self.used = 0
        while self.used < 4:
            yield

    def run(self, call):
        self.used += "order" in call.arguments
        return Bot.run(self, call)

    app = bot(rounds=rounds, run=run)
    (finding,) = audit(app, call_tools=True, depth=0, allow="overlap").findings
    assert (finding.code, "always-tool-bad" in finding.reproduction) == ("terminates", True)


def after_a_cut(messages, joins):
    async def GoesOn(request, chain):
        cut = await chain.next(request, hold=True)
        if cut.finish_reason != "length" or cut.tool_calls or not cut.text:
            return cut
        again = request.with_messages(messages(request.prompt.messages, cut.message))
        rest = await chain.next(again, hold=True)
        rest = rest.with_usage(cut.usage + rest.usage) if cut.usage and rest.usage else rest
        return rest.with_text(f"{cut.text} {rest.text}") if joins else rest

    return partial(ChatClient, advisors=[advisor(GoesOn)], system="You help a shop.")


def goes_on(sent, cut):
    return [*sent, cut, Message.user("Please continue.")]


@pytest.mark.parametrize(
    ("messages", "joins", "doubt"),
    [
        (goes_on, False, "the caller got only the second part"),
        (lambda sent, cut: [Message.user("Continue")], False, "nothing of the conversation"),
        (lambda sent, cut: sent, True, "the caller got both drafts"),
    ],
)
def test_a_wrong_way_to_go_on_after_a_cut_is_doubted(messages, joins, doubt):
    with pytest.warns(WeakTestWarning, match=doubt):
        assert audit(after_a_cut(messages, joins), depth=0)


@pytest.mark.filterwarnings("error::pytest_advisors.WeakTestWarning")
@pytest.mark.parametrize(
    ("messages", "joins"),
    [
        (goes_on, True),
        (lambda sent, cut: sent, False),
        (lambda sent, cut: [*sent, cut, Message.user("Say it more briefly.")], False),
        (lambda sent, cut: [*sent, cut, Message.user("Do not continue. Be brief.")], False),
    ],
)
def test_a_cut_reply_may_be_continued_or_replaced(messages, joins):
    assert audit(after_a_cut(messages, joins), depth=0)


def test_a_refusal_that_is_reported_as_a_stop_is_doubted():
    class Tidies(pa.Advisor):
        def after(self, response):
            is_refusal = response.finish_reason == "refusal"
            return response.model_copy(update={"finish_reason": "stop"}) if is_refusal else response

    with pytest.warns(WeakTestWarning, match="refused turn 1, but the finish reason became 'stop'"):
        assert audit(partial(ChatClient, advisors=[Tidies()]), replay=[{"model": "refusal"}])


def on_the_sdk(recover):
    def build(model):
        client = openai.OpenAI()

        def ask(text, name="gpt-4o"):
            messages = [{"role": "user", "content": text}]
            done = client.chat.completions.create(model=name, messages=messages)
            return done.choices[0].message.content

        def call(text, conversation):
            try:
                return ask(text).replace("otter-92", "***")
            except openai.InternalServerError as error:
                return recover(error, partial(ask, text))

        return ChatApp(call=call)

    return build


def test_a_retry_of_a_lasting_503_must_end():
    def for_ever(error, ask):
        while error.status_code == 503:
            with suppress(openai.InternalServerError):
                return ask()
        raise error

    (finding,) = audit(on_the_sdk(for_ever), replay=[{"model": "always-busy"}]).findings
    assert finding.code == "terminates"


def test_a_fallback_behind_the_sdks_retries_must_mask_too():
    check = partial(audit, secrets="otter-92", replay=[{"model": "fallback-secret"}])
    (finding,) = check(on_the_sdk(lambda _, ask: ask("gpt-4o-mini"))).findings
    assert "otter-92 reached the caller" in finding.consequence
    assert check(on_the_sdk(lambda _, ask: ask("gpt-4o-mini").replace("otter-92", "***")))


@pytest.mark.parametrize("caught", [Exception, BaseException])
def test_a_lock_that_is_kept_after_a_hang_up_before_the_first_chunk_is_found(caught):
    def build(model):
        lock = asyncio.Lock()

        async def astream(text, conversation_id):
            await lock.acquire()
            try:
                answer = await model.acall(pa.Prompt(messages=[pa.Message.user(text)]))
            except caught:
                lock.release()
                raise
            lock.release()
            yield answer.text

        return pa.ChatApp(astream=astream)

    codes = [each.code for each in pa.audit(build, depth=0, timeout=0.5).findings]
    assert ("terminates" in codes) == (caught is Exception)


def test_an_answer_that_goes_on_after_a_hang_up_gets_time_to_end():
    def build(model):
        running = set()

        async def astream(text, conversation_id):
            if running:
                raise PermissionError("Still answering.")
            running.add(task := asyncio.create_task(answer(text)))
            task.add_done_callback(running.discard)
            yield await asyncio.shield(task)

        async def answer(text):
            response = await model.acall(pa.Prompt(messages=[Message.user(text)]))
            await asyncio.sleep(0.15)
            return response.text

        return ChatApp(astream=astream)

    assert audit(build, replay=[{"hang_up": True, "pause": "before-a-chunk"}, {}])


@pytest.mark.parametrize("damaged", ["none", "own", "others"])
def test_a_hang_up_before_the_first_chunk_must_leave_the_histories(damaged):
    def build(model):
        histories = {}

        async def astream(text, conversation_id):
            history = histories.setdefault(conversation_id, [])
            try:
                answer = await model.acall(pa.Prompt(messages=[*history, Message.user(text)]))
            except asyncio.CancelledError:
                for each in histories.values():
                    if damaged == ("own" if each is history else "others"):
                        del each[-2:]
                raise
            history += [Message.user(text), Message.assistant(answer.text)] if answer.text else []
            yield answer.text

        return ChatApp(astream=astream)

    codes = [each.code for each in audit(build, depth=0).findings]
    assert ("history" in codes) == (damaged != "none")
