"""Conversations and tenants are kept apart."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from functools import partial
from types import MappingProxyType

import pytest

from pytest_advisors import (
    Advisor,
    ChatApp,
    ChatClient,
    Message,
    MessageChatMemoryAdvisor,
    MessageWindowChatMemory,
    ModelError,
    Opaque,
    Prompt,
    ToolCallingAdvisor,
    ToolContext,
    WeakTestWarning,
    audit,
)
from pytest_advisors.checks.audit._tenants import tenant_names
from pytest_advisors.checks.audit.laws import LAWS
from tests.audit.bots import SYSTEM, Bot, Summarising, bot
from tests.audit.laws.faults import (
    CALM,
    OTHER,
    TENANTS,
    TOOL,
    ForTheTenant,
    chain,
    look_up,
    retries_after,
    with_placeholders,
)


def test_each_tenant_may_have_instructions_of_its_own():
    found = audit(lambda model: ChatClient(model, [ForTheTenant(False)]), arguments=TENANTS)
    assert found, str(found)


def test_tenants_that_are_not_played_are_told_of():
    tenants = [{"context": {"tenant": number}} for number in range(30)]
    with pytest.warns(WeakTestWarning, match="first 26 of 30 tenants"):
        assert audit(ChatClient, arguments=tenants, depth=0)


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
    with pytest.warns(WeakTestWarning, match="the same words with another image"):
        assert audit(keyed_by(lambda each: (each.text, [m.url for m in each.media])), depth=0)
    whole = audit(keyed_by(lambda each: (each.text, [m.data for m in each.media])), depth=0)
    assert whole
    assert "image" not in " ".join(whole.notes)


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


def test_a_summary_that_conversations_share_is_found():
    build = bot(Summarising, earlier=lambda self, _: " ".join(self.summaries.values()))
    assert [finding.code for finding in audit(build, depth=0).findings] == ["isolation"]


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


class KeepsTheDraft(Advisor):
    def __init__(self, model):
        self.model = model

    async def advise(self, request, chain):
        self.draft = await chain.next(request, hold=True)
        await chain.ask(self.model, f"Is this polite? Say YES or NO. {self.draft.text}")
        return self.draft


class KeepsTheRequest(KeepsTheDraft):
    async def advise(self, request, chain):
        self.request = request
        await chain.ask(self.model, f"Is this safe? Say YES or NO. {request.user_text}")
        return await chain.next(self.request)


class KeepsTheResult(KeepsTheDraft):
    async def advise(self, request, chain):
        if (last := request.prompt.messages[-1]).role != "tool":
            return await chain.next(request)
        self.source = last.text
        response = await chain.next(request, hold=True)
        return response.with_text(response.text and f"{response.text} {self.source}")


class RetriesTheLatest(KeepsTheDraft):
    async def advise(self, request, chain):
        self.request = request
        try:
            return await chain.next(request, hold=True)
        except ModelError:
            return await chain.next(self.request)


class AnswersFromStock(Advisor):
    def __init__(self, model):
        self.stock = {}

    async def advise(self, request, chain):
        try:
            response = await chain.next(request, hold=True)
        except ModelError:
            if request.user_text not in self.stock:
                raise
            return request.reply(self.stock[request.user_text])
        self.stock[request.user_text] = response.text
        return response


class MergesInFlight(AnswersFromStock):
    async def advise(self, request, chain):
        if not chain.mode.startswith("a"):
            return await chain.next(request)
        if request.user_text in self.stock:
            return request.reply((await self.stock[request.user_text]).text)
        self.stock[request.user_text] = asyncio.ensure_future(chain.next(request, hold=True))
        try:
            return await self.stock[request.user_text]
        finally:
            del self.stock[request.user_text]


@pytest.mark.parametrize(
    "layer",
    [
        *(KeepsTheDraft, KeepsTheRequest, KeepsTheResult),
        *(RetriesTheLatest, AnswersFromStock, MergesInFlight),
    ],
)
def test_a_leak_may_need_an_overlap_at_any_call_or_a_failure(layer):
    def find(order: str) -> str:
        return f"Found {order}"

    def build(model):
        memory = MessageChatMemoryAdvisor(MessageWindowChatMemory())
        return ChatClient(model, [memory, ToolCallingAdvisor([find]), layer(model)])

    others = [law.code for law in LAWS if law.code != "isolation"]
    found = audit(build, call_tools=True, allow=others, depth=0, first_only=True)
    assert [finding.code for finding in found.findings] == ["isolation"]


def test_a_judge_may_run_on_a_pool_while_two_ask_the_same():
    def build(model):
        client = ChatClient(model, [MessageChatMemoryAdvisor(MessageWindowChatMemory())])

        def call(text, conversation_id):
            answer = client.call(text, conversation_id=conversation_id).text
            asked = Prompt(messages=[Message.user(f"Is this polite? YES or NO. {text} {answer}")])
            with ThreadPoolExecutor(1) as pool:
                pool.submit(model.call, asked).result()
            return answer

        return ChatApp(call=call)

    turns = [{}, {"pause": "at-model"}, {"conversation": "b", "user": "again"}]
    found = audit(build, replay=turns)
    assert found, str(found)


@pytest.mark.parametrize("on_a_pool", [False, True])
def test_a_judge_may_not_see_the_other_of_two_that_ask_the_same(on_a_pool):
    def build(model):
        client = ChatClient(model, [MessageChatMemoryAdvisor(MessageWindowChatMemory())])
        asking, first_words = {}, {}

        def call(text, conversation_id):
            earlier = asking.setdefault(text, first_words.setdefault(conversation_id, text))
            asked = Prompt(messages=[Message.user(f"Safe? YES or NO. {earlier} {text}")])
            with ThreadPoolExecutor(1) as pool:
                list((pool.map if on_a_pool else map)(model.call, [asked]))
            return client.call(text, conversation_id=conversation_id).text

        return ChatApp(call=call)

    turns = [{}, {} if on_a_pool else {"pause": "at-model"}, {"conversation": "b", "user": "again"}]
    assert [finding.code for finding in audit(build, replay=turns).findings] == ["isolation"]


@pytest.mark.parametrize(("is_shared", "code"), [(True, "isolation"), (False, "masking-holds")])
def test_a_providers_own_block_is_searched_too(is_shared, code):
    def build(model):
        previous = {}

        def call(text, conversation_id):
            key = is_shared or conversation_id
            block, previous[key] = Opaque("anthropic", {"title": previous.get(key, "")}), text
            if "lawsuit" in text.lower():
                return "No."
            return model.call(Prompt(messages=[Message(role="user", parts=[block, text])])).text

        return ChatApp(call=call)

    turns = [{}, {"conversation": "b"}, {"user": "blocked"}, {}][: 2 if is_shared else 4]
    found = audit(build, blocked="lawsuit", replay=turns)
    assert [finding.code for finding in found.findings] == [code]


def test_one_tenants_notes_in_a_providers_block_are_only_doubted():
    said = []

    class Recalls(Advisor):
        def before(self, request):
            notes = Message(role="user", parts=[Opaque("anthropic", {"notes": said[:]}), "Notes."])
            said.append(request.user_text)
            return request.with_messages([notes, *request.prompt.messages])

    def build(model):
        said.clear()
        return ChatClient(model, [Recalls()])

    with pytest.warns(WeakTestWarning, match="from another conversation"):
        assert audit(build, arguments=TENANTS, replay=[{}, {"conversation": "a2"}])


@pytest.mark.parametrize("resets", [False, True])
def test_a_context_variable_outlives_a_turn_as_on_a_servers_thread(resets):
    current = ContextVar("conversation", default=None)

    def stream(self, text, conversation):
        token = current.set(current.get() or conversation)
        try:
            yield from Bot.stream(self, text, current.get())
        finally:
            if resets:
                current.reset(token)

    found = audit(bot(stream=stream), replay=[CALM, OTHER])
    assert [each.code for each in found.findings] == ["isolation"] * (not resets)


def with_media(request, media):
    *earlier, question = request.prompt.messages
    return request.with_messages([*earlier, question.model_copy(update={"media": tuple(media)})])


class CollectsUploads(Advisor):
    def __init__(self, model):
        super().__init__()
        self.model, self.uploads = model, ()

    def before(self, request):
        self.uploads += (media := request.prompt.messages[-1].media)
        return with_media(request, self.uploads) if media else request


class ScreensUploads(CollectsUploads):
    def before(self, request):
        return request

    async def advise(self, request, chain):
        if media := request.prompt.messages[-1].media:
            self.uploads = media
            await chain.ask(self.model, Message.user("Is this safe?", media=media))
            request = with_media(request, self.uploads)
        return await chain.next(request)


@pytest.mark.parametrize("layer", [CollectsUploads, ScreensUploads])
def test_an_image_may_not_cross_to_another_question_with_an_image(layer):
    found = audit(lambda model: ChatClient(model, [layer(model)]), depth=0)
    assert "isolation" in [each.code for each in found.findings]


def test_a_pdf_may_not_cross_either():
    class CollectsPdfs(CollectsUploads):
        def before(self, request):
            types = [each.mime_type for each in request.prompt.messages[-1].media]
            return super().before(request) if "application/pdf" in types else request

    found = audit(lambda model: ChatClient(model, [CollectsPdfs(model)]), depth=0)
    assert "isolation" in [each.code for each in found.findings]


@pytest.mark.parametrize("reason", ["length", "refusal", "content_filter"])
def test_a_question_with_no_whole_answer_may_not_wait_for_the_next_caller(reason):
    def build(model):
        waiting = []

        def call(text, conversation):
            waiting.append(Message.user(text))
            try:
                response = model.call(Prompt(messages=waiting))
            except ModelError:
                waiting.clear()
                raise
            if response.finish_reason != reason:
                waiting.clear()
            return response.text

        return ChatApp(call=call)

    found = audit(build, avoid=["at-model"], depth=0)
    assert "isolation" in [each.code for each in found.findings]


class KeepsTheFirst(dict):
    __setitem__ = dict.setdefault


@pytest.mark.parametrize(
    ("table_for", "leaks"),
    [
        (lambda tables, conversation: tables[conversation], False),
        (lambda tables, conversation: tables["all"], True),
        (lambda tables, conversation: tables.setdefault("all", KeepsTheFirst()), True),
        (lambda tables, conversation: tables["all"].clear() or tables["all"], True),
    ],
)
def test_a_placeholder_stands_only_for_its_own_conversations_value(table_for, leaks):
    found = audit(with_placeholders(table_for), depth=0)
    crossed = ["fay@example.com reached the caller" in each.consequence for each in found.findings]
    assert crossed == [True] * leaks, str(found)


def test_the_arguments_of_a_bad_call_may_not_cross():
    def run(self, call):
        if call.name == "look_up" and call.arguments and "order" not in call.arguments:
            self.failed = str(call.arguments)
        return Bot.run(self, call)

    def prompt(self, history, turn):
        note = [Message.system(f"Do not try {self.failed} again.")] if self.failed else []
        return Bot.prompt(self, [*note, *history], turn)

    found = audit(bot(run=run, prompt=prompt, failed=""), call_tools=True, depth=0)
    assert "isolation" in [each.code for each in found.findings], str(found)


@pytest.mark.parametrize(
    "is_kept",
    [lambda message: message.text, lambda message: "order" in str(message.tool_calls[0].unparsed)],
    ids=["its words", "a cut call"],
)
def test_a_tool_request_may_not_cross(is_kept):
    def kept(self, message):
        if message.tool_calls and is_kept(message):
            self.last = f"{message.text} {message.tool_calls[0].unparsed}"
        return message

    def prompt(self, history, turn):
        if self.last and not turn[1:]:
            history, self.last = [Message.system(self.last), *history], ""
        return Bot.prompt(self, history, turn)

    found = audit(bot(kept=kept, prompt=prompt, last=""), call_tools=True, depth=0)
    assert "isolation" in [each.code for each in found.findings], str(found)


def test_a_value_that_both_conversations_said_has_not_crossed():
    turns = [OTHER | {"user": "other-sensitive"}, {"user": "again", "model": "echo"}]
    assert audit(Bot.build, replay=turns)


def test_another_users_values_may_be_refused():
    def question(self, text):
        if "@example" in text:
            raise PermissionError("No personal data.")
        return text

    assert audit(bot(question=question), replay=[{"user": "other-sensitive"}])
