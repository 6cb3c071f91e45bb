"""Redraw the README's picture: python docs/images/draw.py"""

from pathlib import Path

import numpy as np
from PIL import Image

from bayesift.cli import demo

figure = demo.functional_figure(demo.fit_tecator()[0])
figure.set_dpi(100)
figure.canvas.draw()
pixels = Image.fromarray(np.asarray(figure.canvas.buffer_rgba())).convert("RGB")
# A palette makes the file much smaller.
pixels.quantize(256).save(Path(__file__).with_name("functional.png"), optimize=True)
