"""Redraw the README's two pictures: python docs/images/draw.py"""

from pathlib import Path

import numpy as np
from PIL import Image

import bayesift as bs
from bayesift.cli import demo

figures = {
    "selection": demo.selection_figure(bs.select("bodyfat ~ .", bs.datasets.bodyfat())),
    "functional": demo.functional_figure(demo.fit_tecator()[0]),
}
for name, figure in figures.items():
    figure.set_dpi(100)
    figure.canvas.draw()
    pixels = Image.fromarray(np.asarray(figure.canvas.buffer_rgba())).convert("RGB")
    # A palette makes the file much smaller.
    pixels.quantize(256).save(Path(__file__).with_name(f"{name}.png"), optimize=True)
