"""A fit as one HTML page that needs no other file, no script and no network."""

from __future__ import annotations

import base64
import io

import matplotlib.pyplot as plt
import numpy as np

from bayesift.analysis.display.printed import markup
from bayesift.analysis.fit import Fit
from bayesift.analysis.plots.drawing import Panels

_DPI = 160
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


def report(fit: Fit) -> str:
    """A fit's printed summary and all its plots, as one page.

    Parameters
    ----------
    fit : SelectionFit or FunctionalFit
        The fit to report.

    Returns
    -------
    str
        HTML. Write it to a file as UTF-8.
    """
    summary = fit._printed_in_full()
    with plt.ioff():
        figures = [_figure(plot(), markup(caption)) for caption, plot in fit._figures().items()]
    return _PAGE.format(title=markup(summary.title), body="\n".join([summary.html("h1"), *figures]))


def _figure(axes: Panels, caption: str) -> str:
    figure, image = np.array(axes, object).flat[0].figure, io.BytesIO()
    try:
        figure.savefig(image, format="png", dpi=_DPI)
    finally:
        plt.close(figure)
    source = f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
    return (
        f"<figure><figcaption>{caption}</figcaption>"
        f'<img alt="{caption}" width="{96 * figure.get_figwidth():.0f}" src="{source}"></figure>'
    )
