"""How far a list can be trusted: a verdict, and questions that each get a table and a finding."""

from glp_gpu.diagnostics.answer import Finding
from glp_gpu.diagnostics.diagnosis import Diagnosis, diagnose
from glp_gpu.diagnostics.verdict import Verdict

__all__ = ["Diagnosis", "Finding", "Verdict", "diagnose"]
