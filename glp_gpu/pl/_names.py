"""Names beside points, none on top of another."""

from collections.abc import Iterable
from itertools import product

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.text import Annotation, Text
from matplotlib.transforms import Bbox

from glp_gpu.arrays import HostArray
from glp_gpu.pl._canvas import INK, LITERAL

LONGEST_NAME = 24
#: Where a name may go, nearest first: the gap to its point in typographic points, and the angle.
GAPS = (3, 10, 18, 28, 40, 55, 75, 100)
ANGLES = np.radians([90, 180, 0, 135, 45, 270, 225, 315, 112, 68, 158, 22])


def name_points(ax: Axes, names: Iterable[object], points: HostArray) -> None:
    labels = [
        ax.annotate(
            name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 1]}…",
            point,
            xytext=(0, 0),
            textcoords="offset points",
            ha="center",
            va="center",
            fontsize="x-small",
            color=INK,
            in_layout=False,
            zorder=5,
            bbox={"boxstyle": "round,pad=0.1", "fc": "white", "ec": "none", "alpha": 0.7},
            arrowprops={"arrowstyle": "-", "lw": 0.5, "color": INK, "shrinkA": 0, "shrinkB": 1},
            **LITERAL,
        )
        for name, point in zip(map(str, names), points.tolist(), strict=True)
    ]
    if labels:
        ax.add_artist(_Placer(ax, labels))


class _Placer(Artist):
    """Moves the names just before they are drawn, so that they suit any size, layout and zoom."""

    def __init__(self, ax: Axes, labels: list[Annotation]) -> None:
        super().__init__()
        self._ax, self._labels = ax, labels
        self.set_in_layout(False)

    def draw(self, renderer: RendererBase) -> None:
        unit, frame = float(np.asarray(renderer.points_to_pixels(1.0))), self._ax.bbox
        points = self._ax.transData.transform([label.xy for label in self._labels])
        taken = [Bbox([point - 2 * unit, point + 2 * unit]) for point in points]
        for label, point in zip(self._labels, points, strict=True):
            label.set_visible(True)
            half = Text.get_window_extent(label, renderer).size / 2 + unit
            for gap, angle in product(GAPS, ANGLES):
                direction = np.array([np.cos(angle), np.sin(angle)])
                offset = direction * gap * unit + half * direction / np.abs(direction).max()
                box = Bbox([point + offset - half, point + offset + half])
                is_inside = frame.contains(*box.min) and frame.contains(*box.max)
                if is_inside and not any(map(box.overlaps, taken)):
                    label.set_position(tuple(offset / unit))
                    taken.append(box)
                    break
            else:
                label.set_visible(False)
