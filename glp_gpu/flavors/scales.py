"""The scales on which a flavor can take means and variances."""

from glp_gpu.backends.contracts.passes import Term
from glp_gpu.flavors.base import NORMALIZED_COUNTS, RAW_COUNTS, option
from glp_gpu.options import require

SCALES = {"counts": Term.SQUARES, "normalized": Term.NORMALIZED, "log1p": Term.LOG1P}
SCALE_WORDS = {
    "counts": RAW_COUNTS,
    "normalized": NORMALIZED_COUNTS,
    "log1p": f"log1p of {NORMALIZED_COUNTS}",
}


def scale_option(default: str) -> str:
    return option(default, str, "the values whose variance is taken")


def check_scale(scale: str) -> None:
    require(scale in SCALES, "scale", f"one of {', '.join(SCALES)}", scale)
