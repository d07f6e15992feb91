"""The contract of a store for conversations."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress

import pytest

from pytest_advisors.contracts._samples import AWKWARD, IDS, LIKE_DATA, UNUSUAL, VALUES
from pytest_advisors.contracts._shared import (
    at_once,
    forks,
    in_forked_workers,
    long_ids_taken,
    missing,
)
from pytest_advisors.memory._repository import ChatMemoryRepository
from pytest_advisors.values._messages import Message
from pytest_advisors.values._parts import Media, Opaque, Reasoning, ToolCall

_FALSY: dict[str, object] = {
    "none": None,
    "zero": 0,
    "empty": "",
    "isPaid": False,
    "cc": [],
    "filters": {},
}
_BIG = 2**53 + 1  # An id that a float would round.
_DOCX = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
# How long a second writer gets to slip in. A store that locks makes it wait for all of that.
_RACE_SECONDS = 0.2


def _turn(label: object) -> list[Message]:
    return [Message.user(f"question {label}"), Message.assistant(f"answer {label}")]


class ChatMemoryRepositoryContract:
    """What a `ChatMemoryRepository` must do. Give your subclass a fixture `repository`."""

    @pytest.fixture
    def repository(self) -> ChatMemoryRepository:
        """Yours, and empty."""
        missing("repository", ChatMemoryRepository)

    def test_an_unknown_conversation_is_empty(self, repository: ChatMemoryRepository) -> None:
        """It loads as an empty list, can be deleted, and is not listed."""
        repository.append("c", [])
        repository.delete("c")
        assert (repository.load("c"), repository.conversation_ids()) == ([], [])

    def test_every_part_of_a_message_comes_back(self, repository: ChatMemoryRepository) -> None:
        """Text, media, metadata, tool calls and results load as they were stored."""
        media = [
            Media(mime_type="image/png", data=bytes(range(256))),
            Media(url="file:///A.png?v=B#c"),
        ]
        media.append(Media(url="file-1", mime_type="application/pdf", name="Terms"))
        media.append(Media(mime_type=_DOCX, data=b"PK\x05\x06\x00\x00"))
        calls = [
            ToolCall(id="1", name="find", arguments={"q": AWKWARD, "n": [1, 2.5, None, _BIG]}),
            ToolCall(id="2", name="find", unparsed="{broken"),
            ToolCall(id="3", name="find"),
            ToolCall("call_Ab", "Find" * 16, {"where": {"tags": [{"name": "a"}]}}),
            ToolCall("0" * 40, "find", _FALSY),
        ]
        messages = [
            Message.system(""),
            Message.user(AWKWARD + "\x00", media=media, metadata={"a": {"b": [True]}}),
            Message.assistant("", calls),
            Message.tool("1", "found"),
            Message.tool("2", "found"),
            Message.tool("3", ""),
            Message.tool("call_Ab", "found"),
            Message.tool("0" * 40, "found"),
        ]
        repository.append("c", messages)
        assert repository.load("c") == messages
        assert repository.load("c")[2].tool_calls[-1].arguments["isPaid"] is False

    def test_every_role_keeps_metadata_and_media(self, repository: ChatMemoryRepository) -> None:
        """A summary is a system message that only its metadata marks. Tools return images."""
        media, metadata = [Media(mime_type="image/png", data=b"\x89PNG")], {"a": "b", **_FALSY}
        messages = [
            Message(role="system", text="So far", metadata=metadata),
            Message.user("", media=media),
            Message.user("Draw it", media=media, metadata=metadata),
            Message.assistant("", [ToolCall(id="1", name="draw")]),
            Message(role="tool", text="Drawn", tool_call_id="1", media=media, metadata=metadata),
            Message(role="assistant", text="Here", media=media, metadata=metadata),
            Message(role="user", parts=[Opaque("provider", {"type": "search_result"}), "And?"]),
        ]
        repository.append("c", messages)
        assert repository.load("c") == messages
        assert repository.load("c")[0].metadata["isPaid"] is False

    def test_text_that_looks_like_data_stays_text(self, repository: ChatMemoryRepository) -> None:
        """Its spelling is kept in every field. Tool results and replies are often JSON or HTML."""
        for number, text in enumerate((*LIKE_DATA, "[]")):
            block, call = Opaque("provider", VALUES), ToolCall("1", "find", VALUES)
            messages = [
                Message.system(text),
                Message.user(text, metadata=VALUES),
                Message(role="assistant", parts=[Reasoning(text), block, text, call]),
                Message.tool("1", text),
                Message.assistant(text),
            ]
            repository.append(str(number), messages)
            assert repository.load(str(number)) == messages

    def test_reasoning_and_the_order_of_parts_come_back(
        self, repository: ChatMemoryRepository
    ) -> None:
        """Reasoning, providers' own blocks and error flags survive, in their order."""
        signature = Opaque("provider", {"signature": AWKWARD, "n": [1, None]})
        call, chart = ToolCall("1", "find", {"q": UNUSUAL}), Media(data=b"\xff", name="chart.png")
        messages = [
            Message.system(UNUSUAL),
            Message.user(UNUSUAL, media=[chart], metadata={"title": UNUSUAL}),
            Message(role="assistant", parts=[Reasoning("Hm"), signature, "a", call, UNUSUAL]),
            Message.tool("1", UNUSUAL, is_error=True),
            Message(role="assistant", reasoning=UNUSUAL, text="Sorry."),
            Message(role="assistant", parts=[Reasoning("A"), signature, Reasoning("B"), signature]),
            Message(role="assistant", parts=[signature, "See", Opaque("provider", {"cites": 1})]),
        ]
        repository.append("c", messages)
        repository.update("c", list)
        assert repository.load("c") == messages

    def test_a_turn_is_stored_whole_or_not_at_all(self, repository: ChatMemoryRepository) -> None:
        """A message that cannot be stored leaves no half of its turn behind."""
        repository.append("c", expected := _turn(1))
        new = [*_turn(2), Message.user("x", metadata={"not JSON": 1j})]
        with suppress(Exception):
            repository.append("c", new)
            expected = expected + new
        with suppress(Exception):
            repository.update("c", lambda stored: stored + new)
            expected = expected + new
        assert repository.load("c") == expected

    @forks
    def test_forked_workers_get_their_own_conversations(
        self, repository: ChatMemoryRepository
    ) -> None:
        """Processes that inherit the repository do not get each other's results."""

        def work(name: str) -> None:
            repository.append(name, _turn(name))
            assert all(repository.load(name) == _turn(name) for _ in range(20))

        repository.append("parent", _turn(1))
        in_forked_workers(work)
        assert repository.load("parent") == _turn(1)

    def test_turns_keep_their_order_and_repeats(self, repository: ChatMemoryRepository) -> None:
        """Equal turns are all kept, and changing a list afterwards changes nothing stored."""
        turns = [_turn(number // 2 % 3) for number in range(12)] + [[Message.user("yes")] * 2] * 2
        for turn in turns:
            repository.append("c", given := list(turn))
            given.clear()
        repository.load("c").clear()
        assert repository.load("c") == [message for turn in turns for message in turn]

    def test_no_message_is_moved_or_merged(self, repository: ChatMemoryRepository) -> None:
        """A system message may come late, and some providers use a call's id in every turn."""
        tool_round = [Message.assistant("", [ToolCall("1", "find")]), Message.tool("1", "Found")]
        turns = [[Message.user("Find it"), *tool_round], [Message.system("Be brief."), *tool_round]]
        for turn in turns:
            repository.append("c", turn)
        assert repository.load("c") == [*turns[0], *turns[1]]

    def test_similar_ids_stay_apart(self, repository: ChatMemoryRepository) -> None:
        """Ids match exactly, never as patterns."""
        for key in IDS:
            repository.append(key, _turn(key))
        for key in IDS:
            texts = [each.text for each in repository.load(key)]
            assert texts == [each.text for each in _turn(key)], (
                f"The conversation {key!r} holds {texts}. Make the store's key from the whole id. "
                "For a file's name, use a digest of it."
            )
        repository.delete("a%")
        assert sorted(repository.conversation_ids()) == sorted(set(IDS) - {"a%"})
        assert all(repository.load(key) == _turn(key) for key in IDS if key != "a%")

    def test_a_long_id_is_kept_whole_or_refused(self, repository: ChatMemoryRepository) -> None:
        """Ids that are cut short would share a conversation."""
        taken = long_ids_taken(lambda key: repository.append(key, _turn(key)))
        assert sorted(repository.conversation_ids()) == taken
        assert all(repository.load(key) == _turn(key) for key in taken)

    def test_delete_takes_just_that_conversation(self, repository: ChatMemoryRepository) -> None:
        """Ids that start or end alike stay, and a deleted conversation starts afresh."""
        for key in IDS:
            repository.append(key, _turn(key))
        for place, key in enumerate(IDS, 1):
            assert repository.load(key) == _turn(key)
            repository.delete(key)
            assert repository.load(key) == []
            assert sorted(repository.conversation_ids()) == sorted(IDS[place:])
        repository.append("a", _turn("again"))
        assert repository.load("a") == _turn("again")

    def test_update_can_start_and_empty_just_that_conversation(
        self, repository: ChatMemoryRepository
    ) -> None:
        """A conversation is listed only while it has messages."""
        repository.append("c10", _turn(10))
        repository.update("c1", lambda stored: stored + _turn(1))
        assert sorted(repository.conversation_ids()) == ["c1", "c10"]
        repository.update("c1", lambda stored: [])
        assert (repository.load("c1"), repository.conversation_ids()) == ([], ["c10"])
        assert repository.load("c10") == _turn(10)

    def test_nothing_long_is_cut_short(self, repository: ChatMemoryRepository) -> None:
        """Not a text, a conversation or the list of ids. Only the oldest messages may go."""
        messages = [each for label in (*range(550), "x" * 70_000) for each in _turn(label)]
        repository.append("c", messages)
        stored = repository.load("c")
        assert len(stored) >= 80
        assert stored == messages[-len(stored) :]
        for number in range(110):
            repository.append(str(number), _turn(number))
        assert len(repository.conversation_ids()) == 111

    def test_no_other_field_is_cut_short(self, repository: ChatMemoryRepository) -> None:
        """Not a summary, a tool's arguments or result, reasoning, a signature or an address."""
        long, longer = "x" * 2000, "x" * 70_000
        thought, signature = Reasoning(long), Opaque("provider", {"signature": long})
        messages = [
            Message.system(longer),
            Message.user(longer, media=[Media(url=f"file:///{long}.png")]),
            Message(
                role="assistant", parts=[thought, signature, ToolCall("1", "find", {"q": long})]
            ),
            Message.tool("1", longer),
            Message.assistant(longer),
        ]
        repository.append("c", messages)
        assert repository.load("c") == messages

    def test_update_replaces_the_messages(self, repository: ChatMemoryRepository) -> None:
        """What the change returns is stored, and later turns follow it."""
        repository.append("c", _turn(1) + _turn(2))
        repository.update("c", lambda stored: [Message.system("summary"), *stored[2:]])
        repository.append("c", _turn(3))
        assert repository.load("c") == [Message.system("summary"), *_turn(2), *_turn(3)]
        repository.update("c", lambda stored: [*stored[:1], *stored[3:], *_turn(4)])  # As many.
        assert repository.load("c") == [Message.system("summary"), *_turn(3), *_turn(4)]

    @pytest.mark.parametrize("place", [0, 2, 3])
    @pytest.mark.parametrize("added", [0, 1])
    def test_update_may_change_any_old_message(
        self, repository: ChatMemoryRepository, place: int, added: int
    ) -> None:
        """The one at `place` changes in its metadata alone, whether or not a turn is `added`."""
        repository.append("c", messages := _turn(1) + _turn(2))
        new = messages + _turn(3) * added
        new[place] = new[place].model_copy(update={"metadata": {"edited": True}})
        repository.update("c", lambda stored: list(new))
        assert repository.load("c") == new, (
            "`update` did not store what its change returned. Skip only the messages that are "
            "equal to the stored ones: a longer list need not start with them."
        )

    def test_an_update_that_fails_changes_nothing(self, repository: ChatMemoryRepository) -> None:
        """The change's error propagates, and the old messages stay."""
        repository.append("c", _turn(1))
        with pytest.raises(ZeroDivisionError):
            repository.update("c", lambda stored: [stored.pop(), stored[1 // 0]])
        assert repository.load("c") == _turn(1)

    @pytest.mark.parametrize(
        ("write", "exists"),
        [("append", True), ("append", False), ("update", False), ("delete", True)],
    )
    def test_a_write_during_an_update_is_not_lost(
        self, repository: ChatMemoryRepository, write: str, exists: bool
    ) -> None:
        """Another thread's `write` must wait, or else the change must run again.

        That holds whether or not the conversation `exists` yet.
        """
        old, ours, theirs = _turn("old") * exists, _turn("ours"), _turn("theirs")
        writes: dict[str, Callable[[], None]] = {
            "append": lambda: repository.append("c", theirs),
            "update": lambda: repository.update("c", lambda stored: stored + theirs),
            "delete": lambda: repository.delete("c"),
        }
        started: list[Future[None]] = []

        def change(stored: list[Message]) -> list[Message]:
            if not started:
                started.append(pool.submit(writes[write]))
                wait(started, _RACE_SECONDS)
            return stored + ours

        repository.append("c", old)
        with ThreadPoolExecutor(1) as pool:
            repository.update("c", change)
        started[0].result()
        in_turn = [[], ours] if write == "delete" else [old + ours + theirs, old + theirs + ours]
        assert repository.load("c") in in_turn, (
            f"Another thread's {write} was lost while `update` ran its change. Hold one lock from "
            "the read to the write, or run the change again if the conversation has moved on."
        )

    def test_a_reader_never_sees_half_an_update(self, repository: ChatMemoryRepository) -> None:
        """While other threads replace the messages, `load` gives all the old or all the new."""

        def work(number: int) -> None:
            if number % 4 == 0:
                repository.update("c", lambda stored: _turn(number) * 3)
                return
            for _ in range(5):
                stored = repository.load("c")
                assert stored == (stored[:2] or _turn("old")) * 3, (
                    f"During an update, `load` gave {len(stored)} messages that were neither the "
                    "old ones nor the new. Delete and insert in one transaction."
                )

        repository.append("c", _turn("old") * 3)
        at_once(work, 80)

    def test_writers_at_once_lose_no_turn(self, repository: ChatMemoryRepository) -> None:
        """Threads that append and update at once neither lose nor split a turn."""

        def write(number: int) -> None:
            if number % 2:
                repository.append("c", _turn(number))
            else:
                repository.update("c", lambda stored: stored + _turn(number))

        at_once(write, 40)
        stored = repository.load("c")
        assert len(stored) == 80
        assert set(zip(stored[::2], stored[1::2], strict=True)) == {
            tuple(_turn(n)) for n in range(40)
        }
