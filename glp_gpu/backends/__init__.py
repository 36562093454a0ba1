"""The hot primitives, once in Numba and once in CUDA. Nothing else exists twice."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, Protocol, cast

from glp_gpu.arrays import Array, is_on_gpu
from glp_gpu.backends.records import Entries, Knots, Summands
from glp_gpu.blocks import Block

NO_GPU = (
    "A GPU was asked for, but {problem}. It takes an NVIDIA driver and CuPy: in a clone of "
    "glp_gpu, run `pip install '.[cuda12]'` or `pip install '.[cuda13]'`, for the CUDA version "
    "that `nvidia-smi` shows. The CPU selects the same genes."
)


class NoGPUError(ValueError, RuntimeError):
    """A GPU was asked for where there is none."""


class Backend(Protocol):
    """A stack is samples × genes, C-ordered. Only the first `n[sample]` of each row count, and they
    are sorted by `x`."""

    xp: Any

    def add_sums(self, block: Block, summands: Summands, table: Array, faults: Array) -> None:
        """Add to `table` (rows × genes × terms × 2), and set `Fault` bits in `faults[0]`."""

    def add_cell_totals(self, block: Block, counted: Array | None, totals: Array) -> None:
        """Add each cell's values to its total, in the `counted` columns (None: all)."""

    def values_above(self, block: Block, labels: Array, thresholds: Array) -> Entries:
        """The values above `thresholds[labels[cell], gene]`, which are not negative."""

    def place_knots(self, x: Array, n: Array, spans: Array, capacity: int) -> Knots:
        """Knots for samples × spans. Only the first `capacity` of each are stored."""

    def fit_knots(
        self, x: Array, y: Array, kept: Array, n: Array, knots: Knots, degree: int
    ) -> Array:
        """Local fits over the `kept` genes: samples × spans × knots × `N_COEFFICIENTS`."""

    def fit_errors(
        self, x: Array, y: Array, n: Array, knots: Knots, fits: Array
    ) -> tuple[Array, Array]:
        """RSS and trace, samples × spans, of fits that kept every gene. NaN if unusable."""

    def interpolate(self, x: Array, n: Array, knots: Knots, fits: Array) -> Array:
        """The curve of each sample's first span at x. NaN past n, or if unusable."""

    def window_mad(self, x: Array, residuals: Array, n: Array) -> Array:
        """Median absolute deviation within a tenth of x's range, where the residual is above 0.

        It is 0 elsewhere. Residuals are finite up to n, and +inf past it.
        """

    def rolling_score(self, excess: Array, y: Array, n: Array) -> Array:
        """The z-score among `SCORE_REACH` neighbours on either side. NaN past n."""

    def map_samples(self, function: Callable[..., Any], *stacks: Array) -> Any:
        """Call a function of stacks, which returns a dict of stacks, as suits the device."""


def backend_for(device: str) -> Backend:
    if device == "cpu":
        return cast("Backend", import_module("glp_gpu.backends.cpu"))
    try:
        import cupy
    except ImportError as error:
        raise NoGPUError(NO_GPU.format(problem="CuPy cannot be imported")) from error
    if not cupy.cuda.is_available():
        raise NoGPUError(NO_GPU.format(problem="CuPy finds none"))
    return cast("Backend", import_module("glp_gpu.backends.cuda"))


def backend_of(array: Array) -> Backend:
    """The backend of the device that holds this array."""
    return cast("Backend", import_module(f"{__name__}.{'cuda' if is_on_gpu(array) else 'cpu'}"))
