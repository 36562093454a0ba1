"""Names beside points, none on top of another."""

from collections.abc import Iterable

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.text import Annotation, Text

from glp_gpu.common.arrays import HostArray
from glp_gpu.pl._canvas import ACCENT, INK, LITERAL

LONGEST_NAME = 24
#: Where a name may go: its gap to the point, in typographic points, and its direction.
GAPS = np.array([3, 8, 14, 22, 32, 45, 60, 80, 105])
ANGLES = np.radians([90, 180, 0, 135, 45, 270, 225, 315, 112, 68, 158, 22])
DIRECTIONS = np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])
#: Hiding a point is as bad as a gap of this size.
COST_OF_HIDING = 15
#: Where the line from a name to its point is tested against other names.
ALONG_A_LINE = np.linspace(0.15, 0.85, 8)


def name_points(ax: Axes, names: Iterable[object], points: HostArray, n_accented: int) -> None:
    """Name the first points. Names also keep off the other points where they can."""
    labels = [
        ax.annotate(
            name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 1]}…",
            point,
            xytext=(0, 0),
            textcoords="offset points",
            ha="center",
            va="center",
            fontsize="x-small",
            color=ACCENT if place < n_accented else INK,
            in_layout=False,
            zorder=5,
            bbox={"boxstyle": "round,pad=0.1", "fc": "white", "ec": "none", "alpha": 0.7},
            arrowprops={"arrowstyle": "-", "lw": 0.5, "color": INK, "shrinkA": 0, "shrinkB": 1},
            **LITERAL,
        )
        for place, (name, point) in enumerate(zip(map(str, names), points.tolist(), strict=False))
    ]
    if labels:
        ax.add_artist(_Placer(ax, labels, points))


class _Placer(Artist):
    """Moves the names just before they are drawn, so that they suit any size, layout and zoom."""

    def __init__(self, ax: Axes, labels: list[Annotation], points: HostArray) -> None:
        super().__init__()
        self._ax, self._labels, self._points = ax, labels, points
        self.set_in_layout(False)

    def draw(self, renderer: RendererBase) -> None:
        unit, frame = np.asarray(renderer.points_to_pixels(1.0)), self._ax.bbox
        points = self._ax.transData.transform(self._points) / unit
        gaps, directions = GAPS.repeat(len(ANGLES)), np.tile(DIRECTIONS, (len(GAPS), 1))
        outward = directions / np.abs(directions).max(axis=1, keepdims=True)
        # Boxes that a name must not touch, as centres and half sizes: first the named points.
        centres = points[: len(self._labels)]
        halves = np.ones(centres.shape)
        for label, point in zip(self._labels, centres, strict=True):
            label.set_visible(True)
            half = np.array(Text.get_window_extent(label, renderer).size) / unit / 2 + 1
            places = point + directions * gaps[:, None] + outward * half
            inside = (places - half >= frame.min / unit) & (places + half <= frame.max / unit)
            is_free = inside.all(axis=1) & (_count_near(places, centres, half + halves) == 0)
            label.set_visible(bool(is_free.any()))
            if is_free.any():
                lines = point + ALONG_A_LINE[:, None, None] * (places - point)
                crossed = _count_near(lines.reshape(-1, 2), centres, halves).reshape(len(lines), -1)
                hidden = _count_near(places, points, half + 1) + crossed.sum(axis=0)
                costs = gaps + COST_OF_HIDING * hidden
                best = np.argmin(np.where(is_free, costs, np.inf))
                place, points = places[best], np.vstack([points, lines[:, best]])
                label.set_position(tuple(place - point))
                centres, halves = np.vstack([centres, place]), np.vstack([halves, half])


def _count_near(places: HostArray, points: HostArray, reach: HostArray) -> HostArray:
    """For each place, the points that are within reach in both x and y."""
    across, up = (np.abs(places[:, None, k] - points[:, k]) < reach[..., k] for k in (0, 1))
    counts: HostArray = np.count_nonzero(across & up, axis=1)
    return counts
