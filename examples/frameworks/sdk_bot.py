"""A support bot on the plain OpenAI SDK: a window of turns, one tool, and a stream."""

import json
from collections import defaultdict

import openai

INSTRUCTIONS = {"role": "system", "content": "You help a shop's customers."}
ORDER_STATUS = {
    "name": "order_status",
    "description": "Looks up where an order is.",
    "parameters": {"type": "object", "properties": {"order": {"type": "string"}}},
}
TURNS_SENT, MOST_ROUNDS = 5, 4


def order_status(order):
    return f"Order {order} has shipped."


class Bot:
    def __init__(self):
        self.client = openai.OpenAI(max_retries=0)
        self.turns = defaultdict(list)

    def chat(self, text, conversation_id):
        return "".join(self.stream(text, conversation_id))

    def stream(self, text, conversation_id):
        history = [each for turn in self.turns[conversation_id][-TURNS_SENT:] for each in turn]
        turn = [{"role": "user", "content": text}]
        for _ in range(MOST_ROUNDS):
            answer, calls = yield from self._ask([INSTRUCTIONS, *history, *turn])
            if not calls:
                # Stored only now, so a failure or a hang-up leaves no half turn.
                if answer:
                    turn.append({"role": "assistant", "content": answer})
                    self.turns[conversation_id].append(turn)
                return
            turn.append({"role": "assistant", "content": answer or None, "tool_calls": calls})
            turn += [{"role": "tool", "tool_call_id": c["id"], "content": _run(c)} for c in calls]
        raise RuntimeError("The model keeps asking for tools.")

    def _ask(self, messages):
        answer, calls = "", {}
        tools = [{"type": "function", "function": ORDER_STATUS}]
        with self.client.chat.completions.create(
            model="gpt-5-mini", messages=messages, tools=tools, stream=True
        ) as chunks:
            for delta in (choice.delta for chunk in chunks for choice in chunk.choices):
                if delta.content:
                    answer += delta.content
                    yield delta.content
                for piece in delta.tool_calls or ():
                    function = {"name": piece.function.name, "arguments": ""}
                    new = {"id": piece.id, "type": "function", "function": function}
                    call = calls.setdefault(piece.index, new)
                    call["function"]["arguments"] += piece.function.arguments or ""
        return answer, list(calls.values())


def _run(call):
    if call["function"]["name"] != "order_status":
        return "There is no such tool."
    try:
        return order_status(**json.loads(call["function"]["arguments"]))
    except (TypeError, ValueError):
        return "Those arguments are not valid."
