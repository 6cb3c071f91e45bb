"""The result of ``bs.select_each``."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bayesift.analysis.display.printed import (
    Displayed,
    Listing,
    PrintedSummary,
    counted,
    listed,
    probability,
)
from bayesift.analysis.each.responses import Analysis, ManyResponses
from bayesift.analysis.each.runs import Answer
from bayesift.analysis.selection.fit import SelectionFit
from bayesift.analysis.selection.sets import NamedSet, sets_table
from bayesift.data.arguments import check_share
from bayesift.data.source import suggestion
from bayesift.inference.selection.convergence import warn_unless_converged

_THRESHOLDS, _SHOWN = (0.5, 0.75, 0.9, 0.95, 0.99), 10


class Selections(Displayed):
    """Which terms explain each of many responses: the result of :func:`bayesift.select_each`.

    It keeps each response's answer, and not its fit. ``result[name]`` makes that fit again, with
    the same seed, and so with the same probabilities.
    """

    def __init__(
        self, responses: ManyResponses, analysis: Analysis, answers: list[Answer], checked: bool
    ) -> None:
        self._responses, self._analysis = responses, analysis
        self._answers, self._checked = answers, checked
        self._names = responses.Y.columns
        self._terms = pd.Index(responses.shared.design.terms, name="term")

    def __len__(self) -> int:
        return len(self._names)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __getitem__(self, name: str) -> SelectionFit:
        """One response's whole fit. For a response that failed, its error is raised."""
        if (name := str(name)) not in self._names:
            raise KeyError(f"There is no response {name!r}. {suggestion(name, self._names)}")
        fit = self._analysis.fit(self._responses.table(name))
        warn_unless_converged(fit._posterior, stacklevel=2)
        return fit

    @property
    def inclusion(self) -> pd.DataFrame:
        """Posterior inclusion probabilities, terms by responses. A response that failed has NaN."""
        absent = np.full(len(self._terms), np.nan)
        columns = [absent if a.inclusion is None else a.inclusion for a in self._answers]
        return pd.DataFrame(np.transpose(columns), self._terms.copy(), self._names.copy())

    @property
    def responses(self) -> pd.DataFrame:
        """Each one's ``family``, ``method``, ``n_obs``, ``converged``, ``warnings``, ``error``."""
        table = pd.DataFrame(self._answers, self._names.copy())
        return table.drop(columns=["inclusion", "sets"])

    def credible_sets(self) -> pd.DataFrame:
        """Every response's 95% credible sets, of purity at least 0.5.

        Returns
        -------
        DataFrame
            ``response``, and the columns of :meth:`SelectionFit.credible_sets`.
        """
        table = sets_table([NamedSet(*found) for a in self._answers for found in a.sets])
        table.insert(0, "response", self._names.repeat([len(a.sets) for a in self._answers]))
        return table

    def findings(self, threshold: float = 0.5) -> pd.DataFrame:
        """The pairs of a response and a candidate whose inclusion is above a threshold.

        Responses that failed or did not converge have no part in it.

        Parameters
        ----------
        threshold : float, default 0.5

        Returns
        -------
        DataFrame
            ``response``, ``term`` and ``inclusion``, the most probable first. ``false_share`` is
            the expected share of false findings in the list down to that row.
        """
        chances = self.inclusion.to_numpy().T
        trusted = np.array([answer.converged for answer in self._answers])[:, None]
        candidate = ~self._terms.isin(self._analysis.problem.restrictions["always"])
        above = (chances > check_share("threshold", threshold)) & trusted & candidate
        response, term = np.nonzero(above)
        order = np.argsort(-chances[above], kind="stable")
        columns = {"response": self._names[response[order]], "term": self._terms[term[order]]}
        table = pd.DataFrame(columns | {"inclusion": chances[above][order]})
        return table.assign(false_share=(1 - table["inclusion"]).expanding().mean())

    def false_share(self, threshold: float = 0.5) -> float:
        """The expected share of false findings among all those above a threshold.

        It is the mean of 1 − inclusion over :meth:`findings`, and is as right as the priors are.

        Parameters
        ----------
        threshold : float, default 0.5

        Returns
        -------
        float
            0 if there is no finding.
        """
        chances = self.findings(threshold)["inclusion"]
        return float(1 - chances.mean()) if len(chances) else 0.0

    @property
    def warnings(self) -> list[str]:
        """Which responses failed, did not converge, or have warnings of their own."""
        table, said = self.responses, []
        failed = table["error"].notna()
        stuck, warned = ~failed & ~table["converged"], table["warnings"].map(len) > 0
        for marked, what, first in (
            (failed, "could not be fitted", table["error"]),
            (stuck, "did not converge, and gave no finding", table["warnings"].str[0]),
            (warned & ~stuck, "drew a warning", table["warnings"].str[0]),
        ):
            if len(names := list(table.index[marked])):
                opening = f"{counted(len(names), 'response')} {what}: {listed(names)}."
                said.append(f"{opening} For {names[0]}: {first[names[0]]}")
        return said

    def _printed(self) -> PrintedSummary:
        problem, found = self._analysis.problem, self.findings()
        families = self.responses["family"].value_counts()
        parts: list[str | Listing] = [
            f"{counted(problem.table.n_obs, 'row')} and "
            f"{counted(len(problem.free), 'candidate term')}. "
            f"Families: {', '.join(f'{count:,} {name}' for name, count in families.items())}.",
            f"Prior on the coefficients: {problem.prior}. "
            f"Prior on the models: {problem.model_prior}.",
        ]
        above = [found[found["inclusion"] > threshold] for threshold in _THRESHOLDS]
        totals = {
            "inclusion above": list(map(str, _THRESHOLDS)),
            "findings": [f"{len(some):,}" for some in above],
            "responses": [f"{some['response'].nunique():,}" for some in above],
            "expected false": [
                f"{s['false_share'].iloc[-1]:.1%}" if len(s) else "–" for s in above
            ],
        }
        parts.append(Listing("Findings, across all responses", totals))
        if len(top := found.head(_SHOWN)):
            columns = {name: list(top[name]) for name in ("response", "term")}
            columns["inclusion"] = list(map(probability, top["inclusion"]))
            parts.append(Listing("The most probable findings", columns, "term"))
        sets = sum(len(answer.sets) for answer in self._answers)
        parts.append(f"findings() has {len(found):,}, and credible_sets() has {sets:,}.")
        if not self._checked:
            parts.append(
                "Residuals were not checked for bends, outliers or dependence. One response's "
                "whole fit checks them, and so does select_each with checks=True."
            )
        title = f"Variable selection for {counted(len(self), 'response')}"
        return PrintedSummary(title, self.warnings, parts)
