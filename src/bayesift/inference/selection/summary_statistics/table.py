"""A few rows with the same cross-products as those that summary statistics came from.

The evidence of every model depends on the rows only through X'X, X'y and y'y. So a square root of
that matrix, told how many rows it stands for, gives the same fit.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesift.data.errors import DataError
from bayesift.data.source import listing
from bayesift.data.tables.inputs import MIN_ROWS, make_table
from bayesift.data.tables.marginals import Marginals
from bayesift.data.tables.table import Table
from bayesift.inference.selection.summary_statistics import agreement, readings
from bayesift.inference.selection.summary_statistics.agreement import EXACT, Misfit, Spectrum
from bayesift.inference.selection.summary_statistics.readings import Reading
from bayesift.inference.selection.summary_statistics.signs import flipped, looks_squared, unaligned

# Making R positive semidefinite may add at most this to a column's variance of 1.
_MOST_MENDED = 0.15
_MOST_REVERSED = 8
# Noise under these τ and s changes little, so it is told in a note and not first.
_SLIGHT_TAU, _SLIGHT_S = 1.1, 1e-3
# An s above this is too much for any R with the right signs.
_GROSS_S = 1.0
_SAME = "If R and the scores do come from the same rows, pass reference='same'."


class _Root(NamedTuple):
    """Rows of standardised columns, in which X'X is about R and y'y about n − 1."""

    X: np.ndarray
    y: np.ndarray
    #: The sum of squares of y that no column reaches.
    rest: float


def summary_table(given: Marginals, reference: str | int) -> Table:
    """``reference`` is ``"auto"``, ``"same"`` or the number of rows that R came from.

    What was found wrong and mended is told in the ``warnings`` and ``notes`` of the rows' recipe.
    """
    names, n = np.array(given.names, object), given.n
    checking = reference != "same"
    if checking and looks_squared(given.R, given.scores):
        raise _squared(given)
    spectrum, lowest, mended = _spectrum(given.R, names)
    reading = readings.with_counts(Reading(given, 0.0, spectrum, np.zeros(len(names))))
    reading, wrong = _checked(reading) if checking else (reading, np.zeros(len(names), bool))
    given, spectrum, scores = reading.given, reading.spectrum, reading.given.scores
    warnings, notes = _remarks(reading, wrong)

    own_rows = isinstance(reference, str) and not lowest
    plain = own_rows and not np.any(reading.extra)
    root = _exact_root(spectrum, scores, n) if plain else None
    noisy = not own_rows or (plain and root is None)
    noisy = noisy or (checking and agreement.disagrees(spectrum, scores, n))
    found, variance = _noise(spectrum, scores, n, reference, noisy)
    expected = expected_scores(reading, found, wrong)
    if noisy or root is None:
        root = _noisy_root(spectrum, scores, n, found, variance)
    if noisy:
        _, tau, s = found.variances
        surprise = np.abs(expected["residual"]) * (reading.aside == 0) * ~wrong
        outlying = np.argsort(-surprise, kind="stable")[:3]
        if checking and given.R.min() >= 0 and s > _GROSS_S:
            raise _squared(given)
        sentence = (
            f"The scores are noisier than R allows, most of all at {listing(names[outlying])}"
            if isinstance(reference, str)
            else f"R comes from {reference:,} other rows"
        )
        if lowest:
            sentence = (
                f"R is not positive semidefinite (its least eigenvalue is {lowest:.2g}), most of "
                f"all at {listing(mended)}, so its negative eigenvalues were set to 0"
            )
        sentence += (
            f". The fit takes the scores' covariance to be {tau:.3g}·R + {s:.2g}·I, which makes "
            "sets larger and fewer."
        )
        if isinstance(reference, str) and (tau > _SLIGHT_TAU or s > _SLIGHT_S):
            advice = "Use the unrounded R of the study's own rows if you can; if it is of others"
            warnings.append(f"{sentence} {advice}, give their number as reference=.")
        else:
            notes.append(sentence)
    elif checking:
        notes.append(
            "R is taken to come from the scores' own rows. If it is from others, give their number "
            "as reference=, since few columns cannot show that."
        )
    notes.append("The fit is from summary statistics, so the columns and the response are centred.")
    table = _table(given, root)
    recipe = {**table.rows.recipe, "warnings": warnings, "notes": notes}
    recipe["scores"] = {column: values.tolist() for column, values in expected.items()}
    return replace(table, rows=replace(table.rows, recipe=recipe), sample_size=n)


def _checked(reading: Reading) -> tuple[Reading, np.ndarray]:
    """The scores as their neighbours show them to be, and which had their signs reversed."""
    reading = readings.with_counts_from_errors(reading)
    reading = readings.without_zeros(readings.without_caps(reading))
    given = reading.given
    wrong = flipped(given.R, reading.spectrum, given.scores)
    if wrong.sum() > _MOST_REVERSED or unaligned(given.R, given.scores, wrong):
        unsigned = " If R holds squared or absolute correlations, pass the signed ones."
        raise DataError(
            f"{_signs_of(np.array(given.names, object)[wrong])}. With so many, others will have "
            f"gone unseen. Code the alleles alike in both.{unsigned if given.R.min() >= 0 else ''} "
            f"{_SAME}"
        )
    aligned = replace(given, z=np.where(wrong, -given.z, given.z))
    return readings.without_outliers(replace(reading, given=aligned)), wrong


def _remarks(reading: Reading, wrong: np.ndarray) -> tuple[list[str], list[str]]:
    """The warnings and the notes on how the scores were read."""
    given, warnings, notes = reading.given, [], []
    names = np.array(given.names, object)
    advice = f"See expected_scores(), and give n for each variable if it differs. {_SAME}"
    if wrong.any():
        said = _signs_of(names[wrong])
        warnings.append(f"{said}, and were reversed. Check their coding. {_SAME}")
    if reading.aside.any():
        warnings.append(
            f"The scores of {listing(names[reading.aside > 0], 20)} contradict their neighbours', "
            f"as when a score is from fewer rows, filled in or capped, and were set aside. {advice}"
        )
    if reading.uneven:
        warnings.append(
            "Many scores disagree with their neighbours', as when they are from different numbers "
            "of rows or R is from other rows. Each is given an error that grows with its size, "
            f"which makes sets larger and fewer. {advice}"
        )
    if (fewer := names[given.counts < given.counts.max()]).size:
        notes.append(f"The scores of {listing(fewer)} count as from fewer than {given.n:,} rows.")
    if given.unscored:
        notes.append(f"R's variables with no score ({given.unscored:,}) are left out.")
    return warnings, notes


def _signs_of(names: np.ndarray) -> str:
    scores = f"the scores of {listing(names, 100)}" if len(names) else "many scores"
    return f"The signs of {scores} contradict R, as when alleles are coded the other way round"


def _squared(given: Marginals) -> DataError:
    i, j = np.unravel_index(np.triu(given.R * (given.R < 0.98)).argmax(), given.R.shape)
    return DataError(
        "R has no negative entry, and seems to hold squared or absolute correlations, such as "
        f"{given.R[i, j]:.3g} between {given.names[i]!r} and {given.names[j]!r}. Pass the "
        f"signed correlations: PLINK's --r, not --r2. {_SAME}"
    )


def _spectrum(R: np.ndarray, names: np.ndarray) -> tuple[Spectrum, float, np.ndarray]:
    """R's spectrum, its least eigenvalue if that is negative, and the columns most to blame."""
    values, vectors = np.linalg.eigh(R)
    added = vectors[:, values < 0] ** 2 @ -values[values < 0]
    worst = np.argsort(-added, kind="stable")
    if added.max() > _MOST_MENDED:
        blamed = listing(names[worst[: np.count_nonzero(added > added.max() / 2)]])
        raise DataError(
            f"R is too far from a correlation matrix to mend: its least eigenvalue is "
            f"{values[0]:.2g}, most of all from {blamed}. Compute it from one set of complete "
            "rows, and keep more digits."
        )
    rounding = agreement.rounding_of(values)
    lowest = float(values[0]) if values[0] < -10 * rounding else 0.0
    values = np.where(values > rounding, values, 0.0)
    return Spectrum(values, vectors, vectors * values), lowest, names[worst[:3]]


def _exact_root(spectrum: Spectrum, scores: np.ndarray, n: int) -> _Root | None:
    """None if no n rows have these scores and correlations."""
    d, along = spectrum.values, scores @ spectrum.vectors
    kept = d > 0
    y = along[kept] / np.sqrt(d[kept])
    rest, beyond = n - 1 - y @ y, along[~kept] @ along[~kept]
    if kept.sum() > n - 1 or rest < -1e-6 * n or beyond > EXACT * n:
        return None
    return _Root((spectrum.vectors[:, kept] * np.sqrt(d[kept])).T, y, max(rest, 0.0))


def _noise(
    spectrum: Spectrum, scores: np.ndarray, n: int, reference: str | int, noisy: bool
) -> tuple[Misfit, float]:
    """The scores' noise, which is σ² times their covariance unless they are ``noisy``; and σ²."""
    explained = agreement.misfit(spectrum, scores, (0.0, 1.0, EXACT)).explained
    variance = float(np.clip(1 - explained / (n - 1), 0.1, 1))
    # A correlation from m rows has an error of about 1/√m, which the effects multiply.
    least = (0.0, variance + (0.0 if isinstance(reference, str) else explained / reference), EXACT)
    most = (0.0, np.inf, np.inf) if noisy else least
    return agreement.misfit(spectrum, scores, least, most), variance


def _noisy_root(
    spectrum: Spectrum, scores: np.ndarray, n: int, found: Misfit, variance: float
) -> _Root:
    """Rows for scores of mean Rλ and covariance τ(R + E) + sI, when σ² is ``variance``.

    Adding s to R itself would change the mean too, and one strong effect would be split in several.
    """
    d, vectors, loadings = spectrum
    kept = np.flatnonzero(d > 0)[-(n - 2) :]
    weight = np.sqrt(variance / found.noise[kept])
    X, y = (loadings[:, kept] * weight).T, scores @ vectors[:, kept] * weight
    rest = max(variance * (n - 1) - np.sum((found.residuals[kept] * weight) ** 2), variance)
    return _Root(X, y, rest)


def _table(given: Marginals, root: _Root) -> Table:
    count, p = root.X.shape
    rows = np.zeros((max(count + 2, MIN_ROWS), p + 1))
    rows[1 : count + 1, :p], rows[1 : count + 2, p] = root.X, np.r_[root.y, np.sqrt(root.rest)]
    # The reflection that turns the first, empty, row into the ones leaves every column centred.
    normal = np.full(len(rows), len(rows) ** -0.5) - (np.arange(len(rows)) == 0)
    rows -= np.outer(normal, 2 * (normal @ rows) / (normal @ normal))
    # A square root keeps only half the digits of the equality of two copies.
    original = (np.abs(given.R) > 1 - 1e-13).argmax(axis=1)
    X = rows[:, original] * np.sign(given.R[np.arange(p), original])
    X *= given.sd * np.sqrt(given.n - 1)
    columns = pd.DataFrame(X, columns=given.names) if given.named else X
    return make_table(columns, rows[:, p] * given.sd_y)


def expected_scores(reading: Reading, found: Misfit, wrong: np.ndarray) -> dict[str, np.ndarray]:
    """The columns of ``SelectionFit.expected_scores``. The ``wrong`` signs were reversed.

    With e what the effects leave and Ω its precision, e_j given the rest is off by (Ωe)_j / Ω_jj,
    with the variance 1 / Ω_jj.
    """
    given, vectors = reading.given, reading.spectrum.vectors
    variance = 1 / (vectors**2 @ (1 / found.noise))
    mean = given.scores - variance * (vectors @ (found.residuals / found.noise))
    # A score that is set aside is held to the variance that a sound one would have.
    # An exact copy predicts a score with no error but that of its printed digits.
    variance = np.maximum(variance - found.variances[1] * reading.aside, 1e-6)
    r = np.clip(mean / np.sqrt(given.n - 1), -1 + 1e-12, 1 - 1e-12)
    sign = np.where(wrong, -1, 1)
    return {
        "observed": sign * given.z,
        "expected": r * np.sqrt((given.counts - 2) / (1 - r**2)),
        "residual": (sign * given.scores - mean) / np.sqrt(variance),
        "n": given.counts,
        "treatment": np.select([reading.aside > 0, wrong], ["set aside", "reversed"], "used"),
    }
