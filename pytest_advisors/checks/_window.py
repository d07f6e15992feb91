"""Checks that a prompt keeps to its budget and is well formed."""

from numbers import Number
from textwrap import indent

from pytest_advisors.values._conversation import (
    MediaCounter,
    TokenCounter,
    broken_tool_pair,
    estimate_media_tokens,
    estimate_tokens,
    prompt_tokens,
    tokens_with_media,
)
from pytest_advisors.values._requests import Prompt, last_user_index
from pytest_advisors.values._transcript import excerpt

__tracebackhide__ = True


def assert_window(
    prompt: Prompt,
    max_history: int | None = None,
    max_tokens: int | None = None,
    *,
    counter: TokenCounter = estimate_tokens,
    media_counter: MediaCounter = estimate_media_tokens,
) -> None:
    """The budget is kept, system messages come first, and tool pairs are whole.

    Args:
        prompt: What a model was sent, such as `model.prompts[-1]`.
        max_history: The most non-system messages before the last user message.
        max_tokens: The most tokens in the whole prompt.
        counter: Counts the tokens of a text.
        media_counter: Counts those of an attachment that is not a text file.
    """
    if not isinstance(prompt, Prompt):
        raise TypeError(
            "assert_window takes one Prompt, such as model.prompts[-1]; "
            f"got {type(prompt).__name__}."
        )
    for name, limit in {"max_history": max_history, "max_tokens": max_tokens}.items():
        if limit is not None and not isinstance(limit, Number):
            raise TypeError(f"{name} must be a number; got {limit!r}. Convert it with int().")
    roles = [message.role for message in prompt.messages]
    faults = [] if roles else ["it has no messages"]
    history = sum(role != "system" for role in roles[: last_user_index(prompt.messages)])
    if max_history is not None and history > max_history:
        faults.append(f"the history has {history} messages, over max_history={max_history}")
    if (
        max_tokens is not None
        and (tokens := tokens_with_media(prompt, counter, media_counter)) > max_tokens
    ):
        attached = tokens - prompt_tokens(prompt, counter)
        share = f" ({attached} for attachments, by media_counter=)" if attached else ""
        faults.append(f"the prompt has {tokens} tokens{share}, over max_tokens={max_tokens}")
    late = [n for n in range(1, len(roles)) if roles[n] == "system" != roles[n - 1]]
    if late:
        faults.append(f"message {late[0] + 1} is a system message, and those must come first")
    if broken := broken_tool_pair(prompt.messages):
        faults.append(broken)
    if faults:
        raise AssertionError(
            f"The window is wrong: {'; '.join(faults)}.\nPrompt:\n{indent(excerpt(prompt), '  ')}"
        )
