"""The running totals of an enumeration's first pass, and the file that it resumes from."""

import contextlib
import os
import zipfile
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from bayesift.analysis.selection.tally import Reservoir, Tallied, Tally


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
        """Replace the file in one step. Where nothing can be written, nothing resumes."""
        arrays = {"done": self.done, **vars(self.tally)}
        for i, reservoir in enumerate(self.reservoirs):
            arrays |= {f"units{i}": reservoir.units, f"log_in{i}": reservoir.log_in}
        unfinished = path.with_suffix(f".{os.getpid()}.npz")
        with contextlib.suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            np.savez(unfinished, **arrays)
            unfinished.replace(path)

    def restore(self, path: Path) -> None:
        """Go on from the file, if there is one and it is whole."""
        try:
            with path.open("rb") as stream, np.load(stream) as saved:
                arrays = dict(saved)
        except (OSError, ValueError, EOFError, zipfile.BadZipFile):
            return
        self.done = int(arrays["done"])
        self.tally = Tally(**{field.name: arrays[field.name] for field in fields(Tally)})
        for i, reservoir in enumerate(self.reservoirs):
            reservoir.units, reservoir.log_in = arrays[f"units{i}"], arrays[f"log_in{i}"]


def resume_path(key: str) -> Path:
    """Where the enumeration with this digest keeps its totals until it ends."""
    folder = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(folder, "bayesift", f"enumeration-{key}.npz")
