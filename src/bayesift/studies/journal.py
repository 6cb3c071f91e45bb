"""Finished results on disk, one JSON line each, so that a study can resume."""

import inspect
import json
import re
import uuid
import zlib
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from types import FunctionType

import cloudpickle
import joblib
import numpy as np

from bayesift.data.errors import DataError

HEADER = '{"bayesift_study": 1}\n'


@dataclass(frozen=True)
class Entry:
    """One method's result on one repeat. `key` identifies everything that produced it."""

    key: str
    repeat: int
    method: str
    metrics: dict[str, float]
    error: str | None = None

    def line(self) -> str:
        """The entry as JSON, with a checksum by which any damage is noticed."""
        fields = asdict(self)
        return json.dumps({**fields, "checksum": zlib.crc32(json.dumps(fields).encode())})

    @classmethod
    def read(cls, line: bytes) -> "Entry | None":
        """Undo :meth:`line`. One that was cut short or damaged gives None."""
        try:
            fields = dict(json.loads(line))
            fields.pop("checksum", None)
            entry = cls(**fields)
        except (ValueError, TypeError):
            return None
        return entry if entry.line().encode() == line else None


class Journal:
    """An append-only file of entries. With no path it keeps nothing."""

    def __init__(self, path: str | Path | None) -> None:
        self.path = None if path is None else Path(path).expanduser()
        self.entries: dict[str, Entry] = {}
        if self.path is None:
            return
        if self.path.is_dir():
            raise DataError(f"store={str(path)!r} is a folder; name a file, such as 'study.jsonl'.")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        content = self.path.read_bytes() if self.path.exists() else b""
        if not content:
            self._write(HEADER)
        elif content.splitlines()[0] != HEADER.strip().encode():
            raise DataError(f"store={str(path)!r} is not a study's file; name another file.")
        elif not content.endswith(b"\n"):
            self._write("\n")
        self.entries = {e.key: e for e in map(Entry.read, content.splitlines()[1:]) if e}

    def add(self, entries: Iterable[Entry]) -> None:
        """Keep the entries that succeeded. Failures are tried again on resuming."""
        self._write("".join(e.line() + "\n" for e in entries if e.error is None))

    def _write(self, text: str) -> None:
        if self.path is not None:
            with self.path.open("a", encoding="utf-8") as stream:
                stream.write(text)


def fingerprint(*things: object) -> str:
    """Digest data and functions with joblib, the same in every process."""
    return joblib.hash(repr([_content(thing, ()) for thing in things]))


def _content(thing: object, callers: tuple[object, ...]) -> object:
    """joblib knows a function only by its name, so put its text and its values in its place.

    Those are its defaults and closure, and the functions and plain constants of its own module
    that it names. Other modules' code does not count.
    """
    if isinstance(thing, partial):
        parts = [thing.func, *thing.args, *thing.keywords.values(), *thing.keywords]
    elif not inspect.isfunction(thing):
        try:
            return joblib.hash(thing)
        except Exception:
            return uuid.uuid4().hex  # What cannot be pickled matches no earlier run.
    elif thing in callers:
        return thing.__qualname__
    else:
        try:
            text = inspect.getsource(thing.__code__)
        except OSError:  # It was typed at a prompt, which keeps no text.
            return joblib.hash(cloudpickle.dumps(thing))
        words = sorted(set(re.findall(r"\w+", text)).difference(thing.__code__.co_varnames))
        named = map(thing.__globals__.get, words)
        parts = [text, *(thing.__defaults__ or ())]
        parts += (thing.__kwdefaults__ or {}).values()
        parts += (cell.cell_contents for cell in thing.__closure__ or ())
        parts += (value for value in named if _is_own(value, thing))
    return [_content(part, (*callers, thing)) for part in parts]


def _is_own(value: object, function: FunctionType) -> bool:
    if inspect.isfunction(value):
        return value.__module__ == function.__module__
    return isinstance(value, str | int | float | tuple | list | dict | np.ndarray)
