"""The script file format, version 1."""

import json
import re
from dataclasses import replace
from os import PathLike
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt, model_validator

from pytest_advisors.fakes._replies import Reply, failure, reply
from pytest_advisors.fakes._script import Rule, Script
from pytest_advisors.fakes.files._data_file import DataFile
from pytest_advisors.fakes.files._entries import (
    Data,
    Entry,
    Text,
    Versioned,
    as_data,
    as_text,
    validated,
)
from pytest_advisors.values._data_urls import media_from_base64
from pytest_advisors.values._errors import did_you_mean
from pytest_advisors.values._messages import Message, Usage
from pytest_advisors.values._parts import Opaque, Part, Reasoning, ToolCall, media_from_json
from pytest_advisors.values._words import folded

__tracebackhide__ = True

_FINISH_REASONS = ("stop", "tool_calls", "length", "refusal", "content_filter")


class _Call(Entry):
    name: Text
    arguments: Data = Field(default_factory=dict)
    id: Text = ""
    unparsed: Text | None = None

    @classmethod
    def _spelled_out(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value


class _Media(Entry):
    mime_type: Text = ""
    data: Text | None = None
    url: Text | None = None
    name: Text = ""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.data is None) == (self.url is None):
            raise ValueError("media needs either data or url")
        try:
            media_from_base64(self.mime_type, self.data or "")
        except ValueError:
            raise ValueError("media's data must be base64") from None
        return self


class _Opaque(Entry):
    provider: Text
    block: Data


class _Part(Entry):
    text: Text | None = None
    reasoning: Text | None = None
    media: _Media | None = None
    tool_call: _Call | None = None
    opaque: _Opaque | None = None

    def made(self) -> Part:
        if sum(value is not None for _, value in self) != 1:
            raise ValueError("a part is one of text, reasoning, media, tool_call and opaque")
        if self.media:
            return media_from_json(self.media.model_dump(exclude_none=True))
        if self.tool_call:
            return ToolCall(**dict(self.tool_call))
        if self.opaque:
            return Opaque(**dict(self.opaque))
        return Reasoning(self.reasoning) if self.reasoning else self.text or ""


class _Usage(Entry):
    prompt_tokens: NonNegativeInt = 0
    completion_tokens: NonNegativeInt = 0
    total_tokens: NonNegativeInt = 0
    cached_tokens: NonNegativeInt = 0
    reasoning_tokens: NonNegativeInt = 0

    @classmethod
    def _spelled_out(cls, value: Any) -> Any:
        pair = isinstance(value, list) and len(value) == 2
        return dict(zip(cls.model_fields, value, strict=False)) if pair else value


def read_finish_reason(typed: str) -> str:
    """Providers have reasons of their own, so only one that is nearly ours is a mistake."""
    reason = folded(typed).strip(" .")
    if reason not in _FINISH_REASONS and (hint := did_you_mean(reason, _FINISH_REASONS, 0.75)):
        raise ValueError(
            f"{typed!r} is no finish reason.{hint} "
            "If it is a provider's own, write it under provider_finish_reason."
        )
    return reason


class _Reply(Entry):
    text: Text | None = None
    data: Any = Field(default=None, alias="json")
    tool_call: _Call | None = None
    tool_calls: list[_Call] = Field(default_factory=list)
    reasoning: Text = ""
    parts: list[_Part] = Field(default_factory=list)
    failure: int | None = None
    code: Text | None = None
    retry_after: float | None = None
    chunks: list[Text] | None = None
    usage: _Usage | None = None
    delay: float = 0.0
    fail_after: int | None = None
    finish_reason: Annotated[Text, AfterValidator(read_finish_reason)] | None = None
    provider_finish_reason: Text | None = None
    prompt: Text | None = None

    @classmethod
    def _spelled_out(cls, value: Any) -> Any:
        if isinstance(value, list):
            raise ValueError("a reply cannot be a list; put it in quotes, or under json:")
        if not isinstance(value, dict):
            return {"text": as_text(value)}
        return value | {"usage": None} if as_data(value.get("usage", 0)) is None else value

    def made(self) -> Reply:
        given = self.model_fields_set
        if self.failure is not None:
            if given - {"failure", "text", "delay", "code", "retry_after", "prompt"}:
                raise ValueError(
                    "a failure takes only text (its message) and delay, code and retry_after"
                )
            return failure(
                self.failure,
                self.text or "",
                delay=self.delay,
                code=self.code,
                retry_after=self.retry_after,
            )
        if given & {"code", "retry_after"}:
            raise ValueError("code and retry_after belong to a failure, such as failure: 429")
        content = given & {"text", "data", "chunks", "tool_call", "tool_calls", "reasoning"}
        if content and self.parts:
            raise ValueError("parts lists all of a reply's content, so give no other beside it")
        if self.finish_reason and self.provider_finish_reason:
            raise ValueError("give finish_reason or provider_finish_reason, not both")
        if {"text", "data"} <= given:
            raise ValueError("give text or json, not both")
        if not content and not self.parts:
            raise ValueError("a reply needs text, json, chunks, tool_calls or failure")
        calls = [self.tool_call, *self.tool_calls] if self.tool_call else self.tool_calls
        usage = Usage(**dict(self.usage)) if self.usage else None
        made = reply(
            json.dumps(as_data(self.data), ensure_ascii=False) if "data" in given else self.text,
            tool_calls=[ToolCall(**dict(call)) for call in calls],
            chunks=self.chunks,
            usage=usage if "usage" in given else "counted",
            delay=self.delay,
            fail_after=self.fail_after,
            finish_reason=self.finish_reason or self.provider_finish_reason,
            reasoning=self.reasoning,
        )
        parts = tuple(part.made() for part in self.parts)
        return replace(made, message=Message(role="assistant", parts=parts)) if parts else made

    @model_validator(mode="after")
    def _can_be_made(self) -> Self:
        self.made()
        return self


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"not a valid regular expression: {error}") from None
    return pattern


class _Rule(Entry):
    when: Text | None = None
    matches: Annotated[Text, AfterValidator(_compiles)] | None = None
    reply: _Reply | None = None
    replies: list[_Reply] = Field(default_factory=list)

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.when is None) == (self.matches is None):
            raise ValueError("a rule needs either when (text) or matches (a regular expression)")
        if bool(self.reply) == bool(self.replies):
            raise ValueError("a rule needs either reply or replies")
        return self

    def made(self) -> Rule:
        condition = self.when or "" if self.matches is None else re.compile(self.matches)
        steps = tuple(each.made() for each in (self.reply, *self.replies) if each)
        return Rule(condition, steps, is_shared=True)


class _Script(Versioned):
    replies: list[_Reply] = Field(default_factory=list)
    rules: list[_Rule] = Field(default_factory=list)
    default: _Reply | None = None
    context_window: PositiveInt | None = None


def read_script(path: str | PathLike[str]) -> Script:
    file = DataFile(path)
    script = validated(file, _Script, file.data(), "replies")
    return Script(
        steps=[each.made() for each in script.replies],
        rules=[each.made() for each in script.rules],
        default=script.default.made() if script.default else None,
        context_window=script.context_window,
    )


def read_reply(entry: dict[str, Any]) -> Reply:
    return _Reply.model_validate(entry).made()


def read_recording(path: str | PathLike[str]) -> list[tuple[dict[str, Any], Reply]] | None:
    """Each reply, as it is written and as it is played. None for a script that has no prompts."""
    file = DataFile(path)
    data = file.data()
    script = validated(file, _Script, data, "replies")
    with_prompts = [each.prompt is not None for each in script.replies]
    if not any(with_prompts):
        return None
    if not all(with_prompts):
        number = with_prompts.index(False)
        line = file.lines.get(("replies", number)) or file.lines.get((number,))
        file.fail(f"reply {number + 1} has no prompt, which a recording finds it by", line)
    if script.rules or script.default or script.context_window:
        file.fail(
            "a recording has only replies; move rules, default and context_window to a script"
        )
    written = data if isinstance(data, list) else data["replies"]
    return [(dict(entry), each.made()) for entry, each in zip(written, script.replies, strict=True)]
