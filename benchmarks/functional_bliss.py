"""Run R's bliss, where it is installed, on the same data as ours."""

import hashlib
import json
from pathlib import Path

import numpy as np
from peers import run_r

SWEEPS = 5000

_DATA = """
data <- list(y = y, x = list(x), grids = list(grid))
param <- list(iter = sweeps, K = K, verbose_cpp = FALSE)
"""

# bliss's annealing stops on an error if its start has a step wider than the widest that it allows,
# so such a step is narrowed. It also stops with some seeds, and on some data in its density image.
# The image and then the annealing are dropped in turn, unless the estimates are wanted. The run
# that ends is timed.
_FIT = """
start <- bliss::compute_starting_point_sann
assignInNamespace("compute_starting_point_sann", function(curve) {
  steps <- start(curve)
  steps[, "l"] <- pmin(steps[, "l"], length(curve) %/% 5)
  steps
}, "bliss")
for (seed in 1:5) {
  set.seed(seed)
  image <- timed && seed == 1
  steps <- !timed || seed <= 2
  took <- try(seconds(
    fit <- bliss::fit_Bliss(data, param, sann = steps, compute_density = image, verbose = FALSE)
  ))
  if (is.numeric(took)) break
}
put("seconds", took)
put("dropped", 2 - image - steps)
if (steps) {
  put("mean", c(fit$smooth_estimate[[1]]))
  put("steps", c(fit$Bliss_estimate[[1]]))
}
put("support", c(fit$alpha[[1]]))
"""

_SAMPLER = """
param <- c(param, list(n = length(y), p = length(grid), Q = 1))
library(bliss)
set.seed(1)
put("seconds", seconds(Bliss_Gibbs_Sampler(data, param)))
"""


def run(
    X: np.ndarray,
    y: np.ndarray,
    grid: np.ndarray,
    n_intervals: int,
    *,
    task: str = "fit",
    sweeps: int = SWEEPS,
    cache: Path | None = None,
) -> dict[str, np.ndarray]:
    """Return the `seconds` inside R, and for a fit the `mean`, `steps` and `support` by t.

    `task` is "fit" for ``fit_Bliss`` with its defaults, "estimates" for the same without the
    density image, or "sampler" for its Gibbs sampler alone. With `cache`, a folder, the result
    for the same data and settings is read from there.
    """
    arrays = {"x": X, "y": y, "grid": grid}
    digest = hashlib.sha256(f"{n_intervals} {sweeps} {task}".encode())
    for array in arrays.values():
        digest.update(np.asarray(array, dtype=np.float32).tobytes())
    kept = None if cache is None else cache / f"{digest.hexdigest()[:20]}.json"
    if kept is not None and kept.exists():
        return {name: np.array(value) for name, value in json.loads(kept.read_text()).items()}
    script = _DATA + (_SAMPLER if task == "sampler" else _FIT)
    result = run_r(script, **arrays, K=n_intervals, sweeps=sweeps, timed=task == "fit")
    if kept is not None:
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_text(json.dumps({name: value.tolist() for name, value in result.items()}))
    return result
