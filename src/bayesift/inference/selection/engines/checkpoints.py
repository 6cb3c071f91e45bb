"""The running totals of an enumeration's first pass, and the file that it resumes from."""

import contextlib
import hashlib
import io
import os
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from bayesift.inference.selection.tally import Reservoir, Tallied, Tally

_DIGEST_BYTES = hashlib.sha256().digest_size


@dataclass
class Totals:
    """The sums over some jobs, and the units drawn from them."""

    reservoirs: list[Reservoir]
    tally: Tally | None = None
    #: How many jobs are in.
    done: int = 0

    def add(
        self,
        other: "Tallied | Totals",
        owners: np.ndarray,
        keep: int,
        rngs: list[np.random.Generator],
    ) -> None:
        """Take in a batch or a job. Each reservoir draws from its own generator."""
        if other.tally is None:
            return
        merged = self.tally.merged(other.tally, owners, keep) if self.tally else other.tally
        self.tally = merged
        for i, (reservoir, rng) in enumerate(zip(self.reservoirs, rngs, strict=True)):
            reservoir.offer(other if isinstance(other, Tallied) else other.reservoirs[i], rng)

    def save(self, path: Path) -> None:
        """Replace the file in one step. Where nothing can be written, nothing resumes.

        The file is NumPy's archive followed by its SHA-256, by which any damage is noticed.
        """
        arrays = {"done": self.done, **vars(self.tally)}
        for i, reservoir in enumerate(self.reservoirs):
            arrays |= {f"units{i}": reservoir.units, f"log_in{i}": reservoir.log_in}
        np.savez(archive := io.BytesIO(), **arrays)
        content = archive.getvalue()
        unfinished = path.with_suffix(f".{os.getpid()}.npz")
        with contextlib.suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            unfinished.write_bytes(content + hashlib.sha256(content).digest())
            unfinished.replace(path)

    def restore(self, path: Path) -> None:
        """Go on from the file, if there is one and it is whole."""
        try:
            saved = path.read_bytes()
        except OSError:
            return
        content, digest = saved[:-_DIGEST_BYTES], saved[-_DIGEST_BYTES:]
        if hashlib.sha256(content).digest() != digest:
            return
        arrays = np.load(io.BytesIO(content))
        self.done = int(arrays["done"])
        self.tally = Tally(**{field.name: arrays[field.name] for field in fields(Tally)})
        for i, reservoir in enumerate(self.reservoirs):
            reservoir.units, reservoir.log_in = arrays[f"units{i}"], arrays[f"log_in{i}"]


def resume_path(name: str) -> Path:
    """Where a long run keeps its progress until it ends. The name holds a digest of its inputs."""
    folder = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(folder, "bayesift", name)
