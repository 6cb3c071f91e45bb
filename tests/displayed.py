"""Reading what a plot or a page really shows."""

from html.parser import HTMLParser

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.text import Text

AWKWARD = ["cost $x^$ <script>alert(1)</script>", "_first & [bold]last\x1b[31m"]


@pytest.fixture(autouse=True)
def nothing_shown(monkeypatch):
    monkeypatch.setattr(plt, "show", lambda *_, **__: pytest.fail("A plot showed itself."))
    settings = dict(plt.rcParams)
    yield
    plt.close("all")
    assert dict(plt.rcParams) == settings


def drawn_text(axes):
    """Lay a figure out, which fails on broken mathematics, and return all its words."""
    figure = np.ravel(axes)[0].figure
    figure.draw_without_rendering()
    words = " ".join(text.get_text() for text in figure.findobj(Text))
    assert "$" not in words.replace(r"\$", "")
    return " ".join(words.replace(r"\$", "$").split())


def row_names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def line(ax, label):
    return next(line for line in ax.lines if line.get_label() == label)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.sources, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.sources += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data
