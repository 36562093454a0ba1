"""Where every gene stands in a selection, and why."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np

from glp_gpu.common.arrays import HostArray


class Reason(StrEnum):
    """Why a gene is in the list or not. The first that applies is given."""

    INFREQUENT = "dropped: too few draws select it for min_frequency"
    INCLUDED = "selected: named in include"
    SELECTED = "selected"
    OTHER_FEATURE = "ineligible: not a gene, by its feature type"
    BLANKED = "ineligible: flagged feature_is_filtered"
    MASKED = "ineligible: outside mask_var"
    EXCLUDED = "ineligible: matches exclude"
    UNMEASURED = "ineligible: not measured in all of the cells"
    TOO_RARE = "ineligible: too few cells or counts"
    UNSCORED = "ineligible: the flavor gives it no score"
    BELOW_CUT = "below the cut"
    LOW_SCORE = "dropped: its score is below min_score"
    DISPLACED = "dropped: included genes took its place"
    UNKNOWN = "not in the data"


class Standing(NamedTuple):
    #: Each gene's rank, from 0, with the ineligible genes last.
    rank: HostArray
    #: Masks that a selection's table does not hold: the genes to which each reason applies.
    reasons: dict[Reason, HostArray]
    #: With batches, voters × places: each voter's eligible genes from best to worst, and then -1.
    voter_orders: HostArray | None

    def voter_ranks(self) -> HostArray | None:
        """Genes × voters, NaN where a gene is ineligible."""
        if self.voter_orders is None:
            return None
        n_voters, n_genes = self.voter_orders.shape
        ranks = np.full((n_voters, n_genes + 1), np.nan, np.float32)
        np.put_along_axis(ranks, self.voter_orders, np.arange(n_genes, dtype=np.float32), axis=1)
        return ranks[:, :-1].T
