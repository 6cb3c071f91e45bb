"""Finished results on disk, one JSON line each, so that a study can resume."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType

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
        for line in content.splitlines()[1:]:
            try:
                entry = Entry(**json.loads(line))
            except (ValueError, TypeError):
                continue  # An interruption cut this line short; its result is computed again.
            self.entries[entry.key] = entry

    def add(self, entries: Iterable[Entry]) -> None:
        """Keep the entries that succeeded. Failures are tried again on resuming."""
        self._write("".join(json.dumps(asdict(e)) + "\n" for e in entries if e.error is None))

    def _write(self, text: str) -> None:
        if self.path is not None:
            with self.path.open("a", encoding="utf-8") as stream:
                stream.write(text)


def fingerprint(*things: object) -> str:
    """Digest data and functions, the same in every process.

    A function counts by its code, defaults and closure, and by the functions and plain constants
    of its own module that it names. Other modules' code does not count.
    """
    return hashlib.sha256(repr(_describe(things, ())).encode()).hexdigest()[:24]


def _describe(thing: object, inside: tuple[object, ...]) -> object:
    if any(thing is outer for outer in inside):
        return "itself"
    inside = (*inside, thing)
    if isinstance(thing, str | int | float | None):
        return thing
    if isinstance(thing, np.ndarray):
        return joblib.hash(np.ascontiguousarray(thing))
    if isinstance(thing, tuple | list):
        return [_describe(part, inside) for part in thing]
    if isinstance(thing, set | frozenset):
        return sorted(map(repr, thing))
    if isinstance(thing, Mapping):
        return _describe(list(thing.items()), inside)
    if isinstance(thing, partial):
        return _describe((thing.func, thing.args, thing.keywords), inside)
    if isinstance(thing, CodeType):
        return thing.co_code, thing.co_names, _describe(thing.co_consts, inside)
    if isinstance(thing, FunctionType):
        closure = [cell.cell_contents for cell in thing.__closure__ or ()]
        parts = (thing.__code__, thing.__defaults__, thing.__kwdefaults__, closure, _named(thing))
        return _describe(parts, inside)
    try:
        return joblib.hash(thing)
    except Exception:
        # What cannot be pickled is known by its repr. Where that holds an address, it matches
        # no earlier run, and the result is computed again.
        return repr(thing)


def _named(function: FunctionType) -> list[object]:
    codes, found = [function.__code__], []
    for code in codes:
        codes.extend(constant for constant in code.co_consts if isinstance(constant, CodeType))
        for name in code.co_names:
            value = function.__globals__.get(name)
            local = isinstance(value, FunctionType) and value.__module__ == function.__module__
            if local or isinstance(value, str | int | float | tuple | list | dict | np.ndarray):
                found.append(value)
    return found
