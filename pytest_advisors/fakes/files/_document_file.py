"""Document sets: a folder of .md and .txt files, JSON Lines, JSON or YAML."""

from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import Field

from pytest_advisors.fakes.files._data_file import DataFile
from pytest_advisors.fakes.files._entries import Data, Entry, Text, Versioned, as_text, validated
from pytest_advisors.values._documents import Document

__tracebackhide__ = True

_TEXT_FILES = (".md", ".txt")


class _Document(Entry):
    text: Text
    id: Text = ""
    metadata: Data = Field(default_factory=dict)

    @classmethod
    def _spelled_out(cls, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: each for key, each in value.items() if each is not None}
        return {"text": as_text(value)}


class _DocumentSet(Versioned):
    documents: list[_Document]


def read_documents(path: str | PathLike[str]) -> list[Document]:
    file = DataFile(path)
    suffix = file.path.suffix.lower()
    if file.path.is_dir():
        documents = _from_text_files(file.path, _text_files_in(file.path))
        return documents or file.fail("this folder has no .md or .txt file with text in it")
    if suffix in _TEXT_FILES:
        return _from_text_files(file.path.parent, [file.path]) or file.fail("it is empty")
    data = _json_lines(file) if suffix in (".jsonl", ".ndjson") else file.data()
    entries = validated(file, _DocumentSet, data, "documents").documents
    first_with: dict[str, int] = {}
    for index, entry in enumerate(entries):
        if entry.id and (first := first_with.setdefault(entry.id, index)) != index:
            file.fail(f"documents[{first}] and documents[{index}] both have the id {entry.id!r}")
    return [Document(**dict(entry)) for entry in entries]


def _text_files_in(folder: Path) -> list[Path]:
    return [
        path
        for path in sorted(folder.rglob("*"), key=Path.as_posix)
        if path.suffix.lower() in _TEXT_FILES
        and path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]


def _from_text_files(folder: Path, paths: list[Path]) -> list[Document]:
    texts = {path.relative_to(folder).as_posix(): DataFile(path).text().strip() for path in paths}
    return [
        Document(text=text, id=name, metadata={"source": name})
        for name, text in texts.items()
        if text
    ]


def _json_lines(file: DataFile) -> list[Any]:
    rows: list[Any] = []
    for number, line in enumerate(file.text().split("\n"), 1):
        if line.strip():
            file.lines[len(rows),] = number
            rows.append(file.json(line, number))
    return rows or file.fail("it is empty")
