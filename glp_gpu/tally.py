"""What one flavor made of the full data and of the draws, gathered on the host."""

from dataclasses import dataclass, field

import numpy as np

from glp_gpu.arrays import Array, HostArray, to_host
from glp_gpu.flavors.base import Status
from glp_gpu.schedule import Round


@dataclass
class Tally:
    n_genes: int
    #: The full data, by gene: its list, and for a single batch the flavor's other columns.
    genes: dict[str, HostArray] = field(default_factory=dict)
    #: The full data, by batch: the status, and the flavor's decisions.
    batches: dict[str, HostArray] = field(default_factory=dict)
    n_scored_draws: int = 0
    #: The reason why each of the other draws could not be scored.
    failures: list[Status] = field(default_factory=list)
    #: How often a batch that the full data scores was in a scored draw, but could not be scored.
    n_skipped_batch_draws: int = 0
    #: For each pair of complementary draws, the share of their lists that they have in common.
    overlaps: list[float] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.selected, self.eligible, self.selected_if_eligible = np.zeros((3, self.n_genes))

    def add(self, round_: Round, lists: dict[str, Array], samples: dict[str, Array]) -> None:
        """Take a round's lists (draws × genes) and its records (one row a sample)."""
        samples = {name: to_host(record) for name, record in samples.items()}
        draws = slice(0, None)
        if not self.batches:
            self.genes |= {name: to_host(values[0]) for name, values in lists.items()}
            self.batches = {name: record[round_.sample_of[0]] for name, record in samples.items()}
            draws = slice(1, None)
        status = np.append(samples["status"], Status.NO_CELLS)[round_.sample_of[draws]]
        if len(status):
            selected, eligible = (to_host(lists[name][draws]) for name in ("selected", "eligible"))
            self._count(status, selected, eligible, round_.design.draws[draws])

    def _count(
        self, status: HostArray, selected: HostArray, eligible: HostArray, groups: HostArray
    ) -> None:
        scored = (status == Status.SCORED).any(axis=1)
        self.n_scored_draws += int(scored.sum())
        self.failures += map(Status, status[~scored].max(axis=1))
        expected = status[scored][:, self.batches["status"] == Status.SCORED]
        self.n_skipped_batch_draws += int((expected > Status.NO_CELLS).sum())
        self.selected += selected[scored].sum(axis=0)
        self.eligible += eligible[scored].sum(axis=0)
        self.selected_if_eligible += (selected & eligible)[scored].sum(axis=0)
        for first in range(0, len(status) - 1, 2):
            pair = slice(first, first + 2)
            n_selected = np.count_nonzero(selected[pair])
            if scored[pair].all() and n_selected and (groups[first] != groups[first + 1]).all():
                shared = np.count_nonzero(selected[first] & selected[first + 1])
                self.overlaps.append(float(2 * shared / n_selected))

    def frequencies(self) -> dict[str, HostArray]:
        eligible = np.where(self.eligible > 0, self.eligible, np.nan)
        return {
            "hvg_selection_frequency": self.selected / self.n_scored_draws,
            "hvg_eligible_frequency": self.eligible / self.n_scored_draws,
            "hvg_conditional_frequency": self.selected_if_eligible / eligible,
        }
