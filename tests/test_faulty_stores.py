"""Each store has one fault that an author may well write, and a test of its contract finds it."""

import html
import json
import threading
import time
import unicodedata
from array import array
from dataclasses import replace
from datetime import date, timedelta
from functools import partial
from itertools import groupby, takewhile
from pathlib import PurePosixPath

import pytest

import pytest_advisors as pa
from pytest_advisors import contracts
from pytest_advisors.contracts._vector_store import DOCUMENTS

Repository, Usage, Vectors = (
    pa.InMemoryChatMemoryRepository,
    pa.InMemoryUsageStore,
    pa.FakeVectorStore,
)
REPOSITORY = contracts.ChatMemoryRepositoryContract()
USAGE, VECTORS = contracts.UsageStoreContract(), contracts.VectorStoreContract()
FAULTY = []


def found_by(test, *arguments):
    def note(store):
        FAULTY.append(pytest.param(store, test, arguments, id=store.__name__))
        return store

    return note


during_an_update = REPOSITORY.test_a_write_during_an_update_is_not_lost


@found_by(during_an_update, "append", True)
class UpdatesUnlocked(Repository):
    def update(self, key, change):
        changed = change(self.load(key))
        super().update(key, lambda _: changed)


@found_by(during_an_update, "update", False)
class LocksOnlyRowsThatExist(UpdatesUnlocked):
    def update(self, key, change):
        (Repository if self.load(key) else UpdatesUnlocked).update(self, key, change)


@found_by(during_an_update, "delete", True)
class DeletesUnlocked(Repository):
    def delete(self, key):
        self._messages.pop(key, None)


@found_by(REPOSITORY.test_delete_takes_just_that_conversation)
class DeletesByPrefix(Repository):
    def delete(self, key):
        for each in self.conversation_ids():
            if each.startswith(key):
                super().delete(each)


@found_by(REPOSITORY.test_similar_ids_stay_apart)
class DropsTheTenant(Repository):
    """It lists each id as given, but files the messages under a shorter name."""

    def __init__(self):
        super().__init__()
        self.ids = {}

    def name(self, key):
        return PurePosixPath(key).name

    def load(self, key):
        return super().load(self.name(key))

    def append(self, key, messages):
        self.update(key, lambda stored: [*stored, *messages])

    def update(self, key, change):
        self.ids[self.name(key)] = key
        super().update(self.name(key), change)

    def conversation_ids(self):
        return [self.ids[name] for name in super().conversation_ids()]


@found_by(REPOSITORY.test_similar_ids_stay_apart)
class TakesADotForASuffix(DropsTheTenant):
    def name(self, key):
        return str(PurePosixPath(key).with_suffix(""))


@found_by(REPOSITORY.test_reasoning_and_the_order_of_parts_come_back)
class KeepsEqualPartsOnce(Repository):
    def load(self, key):
        def once(parts):
            return [part for at, part in enumerate(parts) if part not in parts[:at]]

        return [each.model_copy(update={"parts": once(each.parts)}) for each in super().load(key)]


@found_by(REPOSITORY.test_every_role_keeps_metadata_and_media)
class KeepsOnlyTheAssistantsBlocks(Repository):
    def load(self, key):
        def kept(message):
            parts = [part for part in message.parts if not isinstance(part, pa.Opaque)]
            return message.model_copy(update={"parts": parts})

        return [m if m.role == "assistant" else kept(m) for m in super().load(key)]


@found_by(REPOSITORY.test_delete_takes_just_that_conversation)
class OnlyUnlists(Repository):
    def delete(self, key):
        self._written.pop(key, None)

    def conversation_ids(self):
        return list(self._written)


@found_by(REPOSITORY.test_update_can_start_and_empty_just_that_conversation)
class SkipsAnEmptyResult(Repository):
    def update(self, key, change):
        super().update(key, lambda stored: change(stored) or stored)


@found_by(REPOSITORY.test_update_can_start_and_empty_just_that_conversation)
class UpdatesByPrefix(Repository):
    def update(self, key, change):
        for each in {key, *(k for k in self.conversation_ids() if k.startswith(key))}:
            super().update(each, change)


@found_by(REPOSITORY.test_turns_keep_their_order_and_repeats)
class KeepsTheCallersList(Repository):
    def append(self, key, messages):
        if self._messages.setdefault(key, messages) is not messages:
            super().append(key, messages)


@found_by(REPOSITORY.test_update_may_change_any_old_message, 0, 1)
class TakesALongerListForAnAppend(Repository):
    def starts_with(self, old, new):
        return len(new) > len(old)

    def update(self, key, change):
        def shortcut(old):
            new = change(list(old))
            return [*old, *new[len(old) :]] if self.starts_with(old, new) else new

        super().update(key, shortcut)


@found_by(REPOSITORY.test_update_may_change_any_old_message, 2, 1)
class ComparesOnlyTheEnds(TakesALongerListForAnAppend):
    def starts_with(self, old, new):
        return old and new[0] == old[0] and new[len(old) - 1] == old[-1]


@found_by(REPOSITORY.test_update_may_change_any_old_message, 3, 0)
class ComparesOnlyTexts(TakesALongerListForAnAppend):
    def starts_with(self, old, new):
        return [each.text for each in new[: len(old)]] == [each.text for each in old]


@found_by(REPOSITORY.test_nothing_long_is_cut_short)
class LoadsOnePage(Repository):
    def load(self, key):
        return super().load(key)[:1000]


@found_by(REPOSITORY.test_nothing_long_is_cut_short)
class CutsText(Repository):
    def load(self, key):
        return [each.with_text(each.text[:65535]) for each in super().load(key)]


@found_by(REPOSITORY.test_nothing_long_is_cut_short)
class ListsOnePage(Repository):
    def conversation_ids(self):
        return super().conversation_ids()[:100]


@found_by(USAGE.test_a_period_has_just_its_own_days)
class ForgetsTheYear(Usage):
    def add(self, user, conversation, day, totals):
        super().add(user, conversation, day.replace(year=2024), totals)

    def total(self, user, first, last, conversation=None):
        return super().total(user, first.replace(year=2024), last.replace(year=2024), conversation)


@found_by(USAGE.test_a_period_has_just_its_own_days)
class KnowsOnlyDaysAndMonths(Usage):
    def total(self, user, first, last, conversation=None):
        month = first.replace(day=1), first.replace(day=31 if first.month in (1, 12) else 28)
        return super().total(user, *((first, last) if first == last else month), conversation)


@found_by(USAGE.test_a_period_has_just_its_own_days)
class ConversationsHaveNoDays(Usage):
    def total(self, user, first, last, conversation=None):
        days = (date.min, date.max) if conversation else (first, last)
        return super().total(user, *days, conversation)


@found_by(USAGE.test_a_conversation_counts_for_its_own_user)
class ConversationsHaveNoUser(Usage):
    def total(self, user, first, last, conversation=None):
        users = list(self._users) if conversation else [user]
        found = [Usage.total(self, each, first, last, conversation) for each in users]
        return sum(found, pa.UsageTotals())


@found_by(USAGE.test_a_conversation_counts_for_its_own_user)
class JoinsItsKeys(Usage):
    def add(self, user, conversation, day, totals):
        super().add(f"{user}:{conversation}", "", day, totals)

    def total(self, user, first, last, conversation=None):
        return super().total(f"{user}:{conversation}", first, last)


@found_by(USAGE.test_record_counts_one_request_today)
class BillsEveryConversation(Usage):
    def total(self, user, first, last, conversation=None):
        own = super().total(user, first, last, conversation)
        return own + super().total(user, first, last, "") if conversation else own


@found_by(USAGE.test_the_total_is_kept_as_given)
class WorksOutTheTotal(Usage):
    def add(self, user, conversation, day, totals):
        counts = totals.model_dump(exclude={"total_tokens"})
        super().add(user, conversation, day, pa.UsageTotals(**counts))


@found_by(USAGE.test_writers_at_once_lose_no_count)
class AddsUnlocked(Usage):
    def add(self, user, conversation, day, totals):
        total = self.total(user, day, day) + totals
        time.sleep(0)
        self._users[user] = {(day, conversation): total}


@found_by(VECTORS.test_an_id_alone_tells_documents_apart)
class DeletesIdsByPrefix(Vectors):
    def delete(self, *, ids=None, filter=None):
        starts = tuple(ids)
        return super().delete(ids=[d.id for d in self.documents if d.id.startswith(starts)])


@found_by(VECTORS.test_an_id_alone_tells_documents_apart)
class DropsEqualTexts(Vectors):
    def add(self, documents):
        super().add({each.text: each for each in documents}.values())


@found_by(VECTORS.test_an_id_alone_tells_documents_apart)
class ReadsItsArgumentTwice(Vectors):
    def add(self, documents):
        texts = [each.text for each in documents]
        super().add([each for each, _ in zip(documents, texts, strict=False)])


@found_by(VECTORS.test_a_replaced_document_is_found_by_its_new_text)
class KeepsTheOldVector(Vectors):
    def __init__(self):
        self.latest = {}
        super().__init__()

    def add(self, documents):
        super().add([each for each in documents if each.id not in self.latest])
        self.latest |= {each.id: each for each in documents}

    def search(self, *arguments, **options):
        return [self.latest[hit.id] for hit in super().search(*arguments, **options)]


@found_by(VECTORS.test_a_replaced_document_is_found_by_its_new_text)
class KeepsTheFirstOfABatch(Vectors):
    def add(self, documents):
        super().add(list(documents)[::-1])


@found_by(VECTORS.test_delete_takes_every_match_and_counts_them)
class DeletesOnePage(Vectors):
    def delete(self, *, ids=None, filter=None):
        super().delete(ids=ids or [hit.id for hit in self.search("a", 100, filter=filter)])


@found_by(VECTORS.test_delete_takes_every_match_and_counts_them)
class DeletesOneBatchOfIds(Vectors):
    def delete(self, *, ids=None, filter=None):
        return super().delete(ids=ids and ids[:100], filter=filter)


@found_by(VECTORS.test_delete_takes_every_match_and_counts_them)
class CountsWhatItWasAsked(Vectors):
    def delete(self, *, ids=None, filter=None):
        deleted = super().delete(ids=ids, filter=filter)
        return len(ids) if ids else deleted


@found_by(VECTORS.test_top_k_is_filled_unless_a_threshold_stops_it)
class FiltersWithNoThreshold(Vectors):
    def __init__(self):
        super().__init__(DOCUMENTS)

    def search(self, query, top_k=4, threshold=0.0, filter=None):
        return super().search(query, top_k, 0.0 if filter else threshold, filter)


@found_by(VECTORS.test_top_k_is_filled_unless_a_threshold_stops_it)
class CachesWithoutTheThreshold(FiltersWithNoThreshold):
    def search(self, query, top_k=4, threshold=0.0, filter=None):
        hits = Vectors.search(self, query, top_k, threshold, filter)
        return vars(self).setdefault(repr([query, top_k, filter]), hits)


@found_by(REPOSITORY.test_turns_keep_their_order_and_repeats)
class DropsARepeatedMessage(Repository):
    def load(self, key):
        return [message for message, _ in groupby(super().load(key))]


@found_by(REPOSITORY.test_a_reader_never_sees_half_an_update)
class CommitsTheDeleteFirst(Repository):
    lock = threading.Lock()

    def update(self, key, change):
        with self.lock:
            changed = change(self.load(key))
            super().update(key, lambda _: [])
            time.sleep(0.002)
            super().update(key, lambda _: changed)


@found_by(REPOSITORY.test_reasoning_and_the_order_of_parts_come_back)
class KeepsOneBlockForEachProvider(Repository):
    def load(self, key):
        def last(parts):
            blocks = {part.provider: part for part in parts if isinstance(part, pa.Opaque)}
            return [blocks[p.provider] if isinstance(p, pa.Opaque) else p for p in parts]

        return [each.model_copy(update={"parts": last(each.parts)}) for each in super().load(key)]


@found_by(REPOSITORY.test_every_part_of_a_message_comes_back)
class DropsEmptyArguments(Repository):
    def load(self, key):
        def tidied(call):
            kept = {name: value for name, value in call.arguments.items() if value is not None}
            return call.model_copy(update={"arguments": kept})

        return [
            each.model_copy(update={"tool_calls": list(map(tidied, each.tool_calls))})
            for each in super().load(key)
        ]


@found_by(VECTORS.test_a_threshold_is_the_least_score)
class TakesTheThresholdForADistance(FiltersWithNoThreshold):
    def keeps(self, score, threshold):
        return not threshold or 1 - score <= threshold

    def search(self, query, top_k=4, threshold=0.0):
        return [hit for hit in Vectors.search(self, query) if self.keeps(hit.score, threshold)]


@found_by(VECTORS.test_a_threshold_is_the_least_score)
class HalvesTheThreshold(TakesTheThresholdForADistance):
    def keeps(self, score, threshold):
        return score >= threshold / 2


@found_by(REPOSITORY.test_no_other_field_is_cut_short)
class CutsResults(Repository):
    def load(self, key):
        return [m.with_text(m.text[:255]) if m.role == "tool" else m for m in super().load(key)]


@found_by(USAGE.test_a_total_that_was_read_goes_on_counting)
class KeepsTheFirstTotal(Usage):
    def total(self, *key):
        return vars(self).setdefault(repr(key), super().total(*key))


@found_by(REPOSITORY.test_no_message_is_moved_or_merged)
class PutsInstructionsFirst(Repository):
    def load(self, key):
        return sorted(super().load(key), key=lambda each: each.role != "system")


@found_by(REPOSITORY.test_no_message_is_moved_or_merged)
class KeepsOneResultForAnId(Repository):
    def load(self, key):
        by_id = {each.tool_call_id or n: each for n, each in enumerate(super().load(key))}
        return list(by_id.values())


@found_by(VECTORS.test_the_best_hit_comes_first_and_whole)
class CutsMetadata(Vectors):
    def __init__(self):
        super().__init__(DOCUMENTS)

    def stored(self, value):
        return value[:255] if isinstance(value, str) else value

    def search(self, *args, **kwargs):
        return [
            hit.model_copy(
                update={"metadata": {k: self.stored(v) for k, v in hit.metadata.items()}}
            )
            for hit in super().search(*args, **kwargs)
        ]


@found_by(VECTORS.test_the_best_hit_comes_first_and_whole)
class DropsFractions(CutsMetadata):
    def stored(self, value):
        return int(value) if isinstance(value, float) else value


@found_by(VECTORS.test_the_best_hit_comes_first_and_whole)
class KeepsNumbersIn32Bits(CutsMetadata):
    def stored(self, value):
        return array("f", [value])[0] if type(value) in (int, float) else value


@found_by(VECTORS.test_metadata_never_replaces_a_documents_own_field, "id")
@found_by(VECTORS.test_metadata_never_replaces_a_documents_own_field, "text")
class KeepsOneFlatRow(Vectors):
    def add(self, documents):
        rows = ({"id": each.id, "text": each.text, **each.metadata} for each in documents)
        super().add([pa.Document(row.pop("text"), row.pop("id"), row) for row in rows])


def decoded(text):
    try:
        return json.loads(text)
    except ValueError:
        return text


TIDYING = {
    "Escapes": partial(html.escape, quote=False),
    "Unescapes": html.unescape,
    "EndsAtABlankLine": lambda text: text.partition("\n\n")[0],
    "BreaksAtAnySeparator": lambda text: text.replace("\u2028", "\n"),
    "Composes": partial(unicodedata.normalize, "NFC"),
    "Decomposes": partial(unicodedata.normalize, "NFD"),
    "DecodesJson": decoded,
    "ReadsBackslashes": lambda text: text.replace("\\n", "\n"),
}


@pytest.mark.parametrize("tidy", TIDYING.values(), ids=TIDYING)
@pytest.mark.parametrize("field", ["metadata", "arguments", "block"])
def test_a_repository_may_not_tidy_text_in_a_mapping(tidy, field):
    def tidied(value):
        if not (mapping := getattr(value, field, None)):
            return value
        new = {key: tidy(each) if isinstance(each, str) else each for key, each in mapping.items()}
        return value.model_copy(update={field: new})

    class Tidies(Repository):
        def load(self, key):
            messages = map(tidied, super().load(key))
            return [m.model_copy(update={"parts": tuple(map(tidied, m.parts))}) for m in messages]

    with pytest.raises(AssertionError):
        REPOSITORY.test_text_that_looks_like_data_stays_text(Tidies())


@pytest.mark.parametrize("tidy", TIDYING.values(), ids=TIDYING)
def test_a_vector_store_may_not_tidy_metadata(tidy):
    class Tidies(CutsMetadata):
        def stored(self, value):
            return tidy(value) if isinstance(value, str) else value

    with pytest.raises(AssertionError):
        VECTORS.test_the_best_hit_comes_first_and_whole(Tidies())


@found_by(VECTORS.test_text_that_looks_like_data_stays_text)
class DecodesADocumentsText(Vectors):
    def add(self, documents):
        super().add(e.model_copy(update={"text": str(decoded(e.text))}) for e in documents)


@found_by(REPOSITORY.test_text_that_looks_like_data_stays_text)
class EscapesToolResults(Repository):
    def load(self, key):
        messages = super().load(key)
        return [m.with_text(html.escape(m.text)) if m.role == "tool" else m for m in messages]


@found_by(REPOSITORY.test_every_role_keeps_metadata_and_media)
class SkipsAQuestionWithNoText(Repository):
    def load(self, key):
        return [each for each in super().load(key) if each.text or each.role != "user"]


@found_by(REPOSITORY.test_text_that_looks_like_data_stays_text)
class StripsReasoning(Repository):
    def load(self, key):
        def stripped(part):
            return pa.Reasoning(part.text.strip()) if isinstance(part, pa.Reasoning) else part

        messages = super().load(key)
        return [m.model_copy(update={"parts": tuple(map(stripped, m.parts))}) for m in messages]


@found_by(REPOSITORY.test_every_part_of_a_message_comes_back)
class KeepsArgumentsAsFloats(Repository):
    def read(self, text):
        return json.loads(text, parse_int=float)

    def load(self, key):
        def reread(part):
            if not isinstance(part, pa.ToolCall):
                return part
            return part.model_copy(update={"arguments": self.read(json.dumps(part.arguments))})

        messages = super().load(key)
        return [m.model_copy(update={"parts": tuple(map(reread, m.parts))}) for m in messages]


@found_by(REPOSITORY.test_every_part_of_a_message_comes_back)
class KeepsFlagsAsNumbers(KeepsArgumentsAsFloats):
    def read(self, text):
        return json.loads(text.replace("false", "0"))


@found_by(REPOSITORY.test_every_part_of_a_message_comes_back)
class TakesAnEmptyListForADict(KeepsArgumentsAsFloats):
    def read(self, text):
        return json.loads(text.replace("[]", "{}"))


@found_by(REPOSITORY.test_every_part_of_a_message_comes_back)
class KeepsNestedArgumentsAsText(KeepsArgumentsAsFloats):
    def read(self, text):
        items = json.loads(text).items()
        return {key: str(each) if each and type(each) is dict else each for key, each in items}


@found_by(REPOSITORY.test_every_part_of_a_message_comes_back)
class CutsAMimeType(Repository):
    field, change = "mime_type", staticmethod(lambda text: text[:50])

    def load(self, key):
        def changed(part):
            text = getattr(part, self.field, None)
            return part.model_copy(update={self.field: self.change(text)}) if text else part

        messages = super().load(key)
        return [m.model_copy(update={"parts": tuple(map(changed, m.parts))}) for m in messages]


@found_by(REPOSITORY.test_every_part_of_a_message_comes_back)
class DropsAnAddressesQuery(CutsAMimeType):
    field, change = "url", staticmethod(lambda text: text.partition("?")[0])


@found_by(REPOSITORY.test_every_part_of_a_message_comes_back)
class LowersACallsId(CutsAMimeType):
    field, change = "id", staticmethod(str.lower)


@found_by(REPOSITORY.test_reasoning_and_the_order_of_parts_come_back)
class DropsNulFromArguments(KeepsArgumentsAsFloats):
    def read(self, text):
        return json.loads(text.replace("\\u0000", ""))


@found_by(REPOSITORY.test_every_part_of_a_message_comes_back)
class KeepsOnlyAFilesAddress(Repository):
    def load(self, key):
        def bare(media):
            return pa.Media(url=media.url) if media.url else media

        messages = super().load(key)
        return [m.model_copy(update={"media": tuple(map(bare, m.media))}) for m in messages]


@found_by(REPOSITORY.test_every_role_keeps_metadata_and_media)
class DropsFalsyMetadata(Repository):
    def load(self, key):
        return [
            m.model_copy(update={"metadata": {k: v for k, v in m.metadata.items() if v}})
            for m in super().load(key)
        ]


@found_by(REPOSITORY.test_every_role_keeps_metadata_and_media)
class KeepsMetadataFlagsAsNumbers(Repository):
    def load(self, key):
        return [
            m.model_copy(update={"metadata": {**m.metadata, "isPaid": 0}})
            for m in super().load(key)
        ]


@found_by(VECTORS.test_the_best_hit_comes_first_and_whole)
class DropsSigns(CutsMetadata):
    def stored(self, value):
        return abs(value) if isinstance(value, float) else value


@found_by(VECTORS.test_the_best_hit_comes_first_and_whole)
class LowersKeys(Vectors):
    def __init__(self):
        super().__init__(DOCUMENTS)

    def add(self, documents):
        super().add(
            pa.Document(each.text, each.id, {k.lower(): v for k, v in each.metadata.items()})
            for each in documents
        )


@found_by(USAGE.test_a_period_has_just_its_own_days)
class ReadsAMonthAtMost(Usage):
    def total(self, user, first, last, conversation=None):
        return super().total(user, first, min(last, first + timedelta(31)), conversation)


@found_by(USAGE.test_a_total_goes_past_one_page_of_rows)
class SumsOnePage(Usage):
    page = 1000

    def __init__(self):
        super().__init__()
        self.rows = []

    def add(self, *row):
        self.rows.append(row)

    def total(self, user, first, last, conversation=None):
        own = (row for row in self.rows if row[0] == user and conversation in (None, row[1]))
        found = [totals for _, _, day, totals in own if first <= day <= last]
        return sum(found[: self.page], pa.UsageTotals())


@found_by(USAGE.test_a_total_goes_past_one_page_of_rows)
class SumsOnePageOfAConversation(SumsOnePage):
    def total(self, user, first, last, conversation=None):
        self.page = 100 if conversation else None
        return super().total(user, first, last, conversation)


class Filled(Vectors):
    def __init__(self):
        super().__init__(DOCUMENTS)


@found_by(VECTORS.test_delete_takes_what_meets_all_that_is_given)
class StopsAtAnUnknownId(Filled):
    def delete(self, *, ids=None, filter=None):
        known = [each.id for each in DOCUMENTS].__contains__
        return super().delete(ids=ids and list(takewhile(known, ids)), filter=filter)


@found_by(VECTORS.test_delete_by_filter, "NOT year >= 2021", ["refund", "tea"])
class DeletesWithoutTheNot(Filled):
    def delete(self, *, filter):
        return super().delete(filter=filter.removeprefix("NOT "))


@found_by(VECTORS.test_a_deleted_document_can_be_added_again)
class RemembersWhatItIndexed(Filled):
    def add(self, documents):
        known, self.indexed = getattr(self, "indexed", []), list(documents)
        super().add(each for each in self.indexed if each not in known)


close_values = VECTORS.test_a_filter_tells_close_values_apart


@found_by(close_values, (False, True))
@found_by(close_values, (0, 1))
@found_by(close_values, ("", "a"))
class TakesFalseForNoCondition(Vectors):
    def translated(self, condition):
        return None if condition.operator == "==" and not condition.value else condition

    def search(self, query, top_k=4, threshold=0.0, filter=None):
        return super().search(query, top_k, threshold, filter and self.translated(filter))


@found_by(close_values, (0.25, 0.75))
class RoundsARange(TakesFalseForNoCondition):
    def translated(self, condition):
        is_range = condition.operator in ("<", "<=", ">", ">=")
        return replace(condition, value=int(condition.value)) if is_range else condition


@found_by(close_values, ("a", "a,b"))
class JoinsAListWithCommas(TakesFalseForNoCondition):
    def translated(self, condition):
        is_list = condition.operator == "IN"
        return (
            replace(condition, value=",".join(condition.value).split(",")) if is_list else condition
        )


@found_by(close_values, (False, True))
class DeletesAllForFalse(Vectors):
    def delete(self, *, ids=None, filter=None):
        return super().delete(filter=filter if filter.value else f"{filter.key} IS NOT NULL")


@pytest.mark.parametrize(("store", "test", "arguments"), FAULTY)
def test_the_contract_finds_the_fault(store, test, arguments):
    with pytest.raises(AssertionError):
        test(store(), *arguments)


@pytest.mark.parametrize("role", ["system", "user", "assistant", "tool"])
@pytest.mark.parametrize(
    ("change", "test"),
    [
        (lambda text: text.replace("\x00", ""), "reasoning_and_the_order_of_parts_come_back"),
        (lambda text: text[:65_535], "no_other_field_is_cut_short"),
    ],
)
def test_the_text_of_every_role_is_tried(role, change, test):
    class Changes(Repository):
        def load(self, key):
            stored = super().load(key)
            return [m.with_text(change(m.text)) if is_changed(m) else m for m in stored]

    def is_changed(message):
        return message.role == role and change(message.text) != message.text

    with pytest.raises(AssertionError):
        getattr(REPOSITORY, f"test_{test}")(Changes())


def test_a_repository_may_keep_only_the_newest_messages():
    REPOSITORY.test_nothing_long_is_cut_short(Repository(max_messages=80))
