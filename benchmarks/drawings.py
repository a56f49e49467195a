"""Synthetic pictures of two kinds: a captioned catalogue of shirts, more shirts, and charts.

python -m benchmarks.drawings FOLDER
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageDraw

SHIRTS, OTHERS = 150, 70
_PATTERNS = ("plain", "striped", "checked", "dotted")


def shirt(random: np.random.Generator) -> tuple[Image.Image, str]:
    """In any colours, cut and place, with its caption."""
    ground, ink = (tuple(random.integers(0, 256, 3).tolist()) for _ in range(2))
    cloth, pattern = Image.new("RGB", (224, 224), ground), random.integers(4)
    gap, pen = int(random.integers(10, 30)), ImageDraw.Draw(cloth)
    for a in range(0, 224, gap):
        if pattern in (1, 2):
            pen.line([0, a, 224, a], ink, 4)
        if pattern == 2:
            pen.line([a, 0, a, 224], ink, 4)
        for b in range(0, 224, gap) if pattern == 3 else ():
            pen.circle((a, b), 3, ink)
    waist, sleeve, hem = random.uniform([35, 20, 70], [50, 110, 100])
    right = [(0, -70), (18, -85), (55, -75), (95, sleeve - 70), (72, sleeve - 55), (waist, -35)]
    right.append((waist, hem))
    outline = np.array([*right, *((-x, y) for x, y in right[::-1])]) * random.uniform(0.8, 1.05)
    mask = Image.new("L", cloth.size)
    ImageDraw.Draw(mask).polygon((outline + random.normal(112, 4, 2)).ravel().tolist(), 255)
    wall = Image.new("RGB", cloth.size, tuple(random.integers(215, 256, 3).tolist()))
    caption = f"{'Light' if np.mean(ground) > 127 else 'Dark'}, {_PATTERNS[pattern]} T-shirt."
    return Image.composite(cloth, wall, mask.rotate(random.normal(0, 4))), caption


def chart(random: np.random.Generator) -> Figure:
    figure = Figure((3, 3))
    axes, values = figure.subplots(), random.random((2, random.integers(3, 12)))
    if (kind := random.integers(4)) == 0:
        axes.pie(values[0])
    elif kind == 1:
        axes.plot(values.T)
    else:
        (axes.bar if kind == 2 else axes.scatter)(np.arange(values.shape[1]), values[0])
    return figure


def main(folder: Path) -> None:
    random = np.random.default_rng(0)
    for name in ("shirts", "new_shirts", "charts"):
        (folder / name).mkdir(parents=True)
    for number in range(SHIRTS):
        picture, caption = shirt(random)
        picture.save(folder / f"shirts/shirt{number}.png")
        (folder / f"shirts/shirt{number}.txt").write_text(caption)
    for number in range(OTHERS):
        shirt(random)[0].save(folder / f"new_shirts/shirt{number}.png")
        chart(random).savefig(folder / f"charts/chart{number}.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
