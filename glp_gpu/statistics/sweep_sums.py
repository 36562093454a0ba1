"""The sums of one pass by group, and the rule that decides which genes are scored."""

from dataclasses import dataclass
from functools import cached_property

from glp_gpu.backends.contracts.passes import Summands, Term
from glp_gpu.common.arrays import Array, to_host
from glp_gpu.common.coverage import Coverage
from glp_gpu.options import Eligibility
from glp_gpu.sampling.schedule import Sweep
from glp_gpu.statistics.counts import Counts
from glp_gpu.statistics.passes import cell_scales


@dataclass(frozen=True)
class GeneFilter:
    """What a gene must pass to be scored in a sample."""

    eligibility: Eligibility
    #: The genes that may be eligible (None: all), on the device that computes.
    allowed: Array | None
    coverage: Coverage | None
    #: Whether a gene is ineligible in a sample unless all of its cells measure it.
    needs_full_coverage: bool


class SweepSums:
    """The sums of one pass, by group, from which its stacks are made."""

    def __init__(
        self,
        counts: Counts,
        sweep: Sweep,
        terms: tuple[Term, ...],
        rule: GeneFilter,
        wants_totals: bool,
    ) -> None:
        self.counts, self.sweep, self.terms, self.rule = counts, sweep, terms, rule
        summands = Summands(terms, sweep.labels, min_count=rule.eligibility.min_count or 0.0)
        self.table, self.cell_totals = counts.sums(summands, len(sweep.group_cells), wants_totals)
        if (coverage := rule.coverage) is None:
            return
        labels = None if sweep.labels is None else to_host(sweep.labels)
        #: Groups × the kinds of cells in `coverage`.
        self.kinds = coverage.kinds_in(labels, len(sweep.group_cells))
        if coverage.has_fillers:
            measured = counts.xp.asarray(coverage.measured_by_all(self.kinds))
            self.table *= counts.in_column_order(measured, False)[:, :, None, None]

    @cached_property
    def depth_weighted(self) -> Array:
        """A further pass, for all stacks: by group, the sums of value × its cell's total."""
        assert self.cell_totals is not None
        # Normalising divides by the totals, so given their reciprocals it multiplies by them.
        reciprocals = cell_scales(self.cell_totals)
        summands = Summands((Term.NORMALIZED,), self.sweep.labels, cell_totals=reciprocals)
        table = self.counts.sums(summands, len(self.sweep.group_cells)).table
        return self.counts.in_gene_order(table[:, :, 0, 0])
