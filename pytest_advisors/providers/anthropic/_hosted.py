"""The calls to Anthropic's hosted tools, and their results, both in the assistant's messages."""

from collections.abc import Iterator

from pytest_advisors.providers._content import blocks_in
from pytest_advisors.providers._http import Json


def unpaired(turns: list[Json]) -> Iterator[Json]:
    """A call may stay open while its turn goes on: after a pause, or for the client's results."""
    made, still_open = set[str](), dict[str, Json]()
    for turn in turns:
        blocks = blocks_in(turn)
        for block in blocks:
            if block["type"].endswith("_tool_use"):
                made.add(call := str(block.get("id")))
                still_open[call] = block
            elif block["type"].endswith("_tool_result"):
                still_open.pop(call := str(block.get("tool_use_id")), None)
                if call not in made:
                    yield block
        if turn["role"] == "user" and all(block["type"] != "tool_result" for block in blocks):
            yield from still_open.values()
            made -= still_open.keys()
            still_open.clear()


def without_unpaired(turns: list[Json]) -> list[Json]:
    """A reply may be cut after a call, and a memory may keep only a turn's last reply."""
    dropped = set(map(id, unpaired(turns)))
    kept = ((turn, [each for each in turn["content"] if id(each) not in dropped]) for turn in turns)
    return [turn | {"content": blocks} for turn, blocks in kept if blocks]
