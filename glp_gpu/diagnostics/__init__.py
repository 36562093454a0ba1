"""Why a list came out as it did: five questions, each answered by a table and a finding."""

from glp_gpu.diagnostics.answer import Finding
from glp_gpu.diagnostics.diagnosis import Diagnosis, diagnose

__all__ = ["Diagnosis", "Finding", "diagnose"]
