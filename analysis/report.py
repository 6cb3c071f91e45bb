"""A fit as one HTML page that needs no other file, no script and no network."""

from __future__ import annotations

import base64
import io
from collections.abc import Callable
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

from bayesift.analysis.display.account import markup
from bayesift.analysis.functional import account as functional_account
from bayesift.analysis.functional import plots as functional_plots
from bayesift.analysis.selection import account as selection_account
from bayesift.analysis.selection import plots as selection_plots

_DPI = 160
_SELECTION: dict[str, Callable[..., Any]] = {
    "How probable each term is, after the data and before.": selection_plots.plot_inclusion,
    "The best models, and the sign of each term in them.": selection_plots.plot_models,
    "Each coefficient: a spike for being out, and a slab for its value if in.": (
        selection_plots.plot_coefficients
    ),
    "How many terms the data call for.": selection_plots.plot_size,
    "Residuals should show no pattern, and follow the line.": selection_plots.plot_residuals,
}
_FUNCTIONAL: dict[str, Callable[..., Any]] = {
    "The data, coloured by the response.": functional_plots.plot_curves,
    "The effect of each point of the curve.": functional_plots.plot_coefficient,
    "How probable it is that each point matters.": functional_plots.plot_support,
    "The whole posterior of the effect at each point.": functional_plots.plot_density,
    "Residuals should show no pattern, and follow the line.": functional_plots.plot_residuals,
}
_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
body {{font: 15px/1.5 system-ui, sans-serif; color: #1a1a1a; background: white;
  max-width: 60em; margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere}}
h1 {{font-size: 1.6em}}
figure {{margin: 2em 0; break-inside: avoid}}
figcaption {{font-weight: 600; margin-bottom: .4em}}
img {{max-width: 100%}}
</style>
</head>
<body>
{body}
</body>
</html>
"""


def report(fit: Any) -> str:
    """The account and the plots of a fit of either kind. Write it to a file as UTF-8."""
    chains = "The chains should agree with each other."
    plots: dict[str, Callable[..., Any]]
    if hasattr(fit, "curves"):
        account = functional_account.account(fit)
        plots = {**_FUNCTIONAL, chains: functional_plots.plot_convergence}
    else:
        account = selection_account.account(fit, rows=100, models=10)
        plots = dict(_SELECTION)
        if fit.method != "exact":
            plots[chains] = selection_plots.plot_convergence
    with plt.ioff():
        figures = [_figure(plot(fit), caption) for caption, plot in plots.items()]
    return _PAGE.format(title=markup(account.title), body="\n".join([account.html("h1"), *figures]))


def _figure(axes: Any, caption: str) -> str:
    figure, image = np.ravel(axes)[0].figure, io.BytesIO()
    try:
        figure.savefig(image, format="png", dpi=_DPI)
    finally:
        plt.close(figure)
    source = f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
    return (
        f"<figure><figcaption>{caption}</figcaption>"
        f'<img alt="{caption}" width="{96 * figure.get_figwidth():.0f}" src="{source}"></figure>'
    )
