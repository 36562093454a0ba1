"""One self-contained page about a selection: plots, findings, genes and every decision."""

from glp_gpu.report.page import write_report

__all__ = ["write_report"]
