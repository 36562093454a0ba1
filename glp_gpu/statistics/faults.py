"""Turning what a pass noticed into an error that names the cause."""

import numpy as np

from glp_gpu.backends.contracts.passes import MAX_VALUE, Fault
from glp_gpu.common.arrays import HostArray
from glp_gpu.common.blocks import BROKEN_INDICES, BROKEN_POINTERS

VALUE_FAULTS = {
    Fault.NOT_FINITE: "NaN or infinite values",
    Fault.NEGATIVE: "negative values, as scaled data does",
    Fault.TOO_LARGE: f"values above the limit of {MAX_VALUE:,.0f}",
    Fault.FRACTIONAL: "fractional values, as normalised or log-transformed data does",
}


class NotCountsError(ValueError):
    """A pass met values that are no counts."""

    def __init__(self, message: str, fault: Fault) -> None:
        super().__init__(message, fault)  # both, so that it survives the way back from a worker
        self.fault = fault

    def __str__(self) -> str:
        return str(self.args[0])


def raise_for(faults: int, matrix: str) -> None:
    if faults & Fault.BAD_POINTER:
        raise ValueError(BROKEN_POINTERS)
    if faults & Fault.BAD_INDEX:
        raise ValueError(BROKEN_INDICES)
    for fault, found in VALUE_FAULTS.items():
        if faults & fault:
            raise NotCountsError(f"{matrix} holds {found}.", fault)


def fault_of_sample(values: HostArray) -> Fault:
    """The gravest fault among a few values, or `Fault(0)` if they are counts."""
    values = values.astype(np.float64)
    if not np.isfinite(values).all():
        return Fault.NOT_FINITE
    if (values < 0).any():
        return Fault.NEGATIVE
    return Fault.FRACTIONAL if (values != np.floor(values)).any() else Fault(0)
