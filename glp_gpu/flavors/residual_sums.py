"""What the non-zeros add to a residual flavor's sums, for many draws at the cost of a few passes.

A value's term depends on its gene's share, which differs from draw to draw, so summing it directly
reads each value once for every draw that holds it. But the term is smooth in the share. So it is
summed by group at a few shares of each gene, the nodes. Each draw adds up its groups, and
interpolates between the nodes. Clipping is not smooth: the few values that some draw may clip are
taken out of the groups' sums, and added to each draw exactly.
"""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from glp_gpu.backends.contracts.passes import Entries, Summands, Term
from glp_gpu.common import limits
from glp_gpu.common.arrays import Array, namespace
from glp_gpu.flavors.null_model import NullModel
from glp_gpu.sampling.schedule import MAX_GROUPS
from glp_gpu.statistics.stack import weighted_rows

#: The nodes are enough for scores with a relative error below this.
TOLERANCE = 1e-9
#: Stands for an infinite θ in placing the nodes.
HUGE_THETA = 1e30
#: Cells are put in this many classes by their total, each with its own thresholds for clipping.
DEPTH_CLASSES = 8
#: Costs, as multiples of reading one value: a group's sums for a gene, and a value added exactly.
TABLE_COST, EXACT_COST = 3, 20


def residual_sums(model: NullModel, term: Term, theta: float) -> tuple[Array, Array]:
    """Both sums of `Term.PEARSON` or `Term.DEVIANCE`, as samples × genes, by the cheaper way."""
    stack = model.stack
    if len(stack) > 4 * len(stack.pieces):
        nodes = _Nodes(model, term, theta)
        if nodes.are_smooth() and nodes.cost() < float(stack.detected.sum()):
            return nodes.interpolated_sums()
    return stack.residual_sums(term, model.shares, theta)


def _pearson_pair(values: Array, expected: Array, theta: float, clips: Array | float) -> Array:
    """`Term.PEARSON` as values × 2, where no residual is clipped from below."""
    xp = namespace(values)
    spread = xp.where(expected > 0, xp.sqrt(expected + expected * expected / theta), np.inf)
    residual, of_zero = xp.minimum((values - expected) / spread, clips), -expected / spread
    return xp.stack([residual - of_zero, residual**2 - of_zero**2], axis=1)


class _Nodes:
    """Chebyshev nodes over the shares that a gene has in the samples of a voter.

    They are spaced in u = ln(1 + share × the largest total / θ). Whatever a cell's total, its term
    has no singularity within π of real u, so the width of the range tells how many are needed.
    """

    def __init__(self, model: NullModel, term: Term, theta: float) -> None:
        self.model, self.stack, self.term, self.theta = model, model.stack, term, theta
        xp, pieces, shares = model.stack.xp, model.stack.pieces, model.shares
        self.xp = xp
        ends = np.cumsum([0, *(len(piece.membership) for piece in pieces)]).tolist()
        #: Each piece's samples.
        self.samples = [slice(*pair) for pair in pairwise(ends)]
        #: The groups from the first piece's to the last's, and each one's piece or -1.
        self.groups = slice(pieces[0].groups.start, pieces[-1].groups.stop)
        self.piece_of_group = np.full(self.stack.n_groups, -1, np.int16)
        for number, piece in enumerate(pieces):
            self.piece_of_group[piece.groups] = number

        #: Pieces × genes, over the samples in which the gene is eligible, and 0 if there are none.
        self.highest = self._largest(shares)
        self.lowest = xp.minimum(
            -self._largest(xp.where(shares > 0, -shares, -np.inf)), self.highest
        )
        #: Pieces × 1.
        self.fewest_cells = -self._largest(-self.stack.n_cells)

        self.steepness = model.highest_total / min(theta, HUGE_THETA)
        low, high = (xp.log1p(self.steepness * end) for end in (self.lowest, self.highest))
        self.middle, self.radius = (high + low) / 2, (high - low) / 2
        gain_of_a_node = math.asinh(math.pi / max(1e-100, float(self.radius.max())))
        # A score is what is left of sums that are up to θ times as large.
        needed = math.log(4 * (1 + min(theta, HUGE_THETA)) / TOLERANCE)
        count = max(2, math.ceil(needed / gain_of_a_node))
        self.angles = np.pi * (np.arange(count) + 0.5) / count

    def are_smooth(self) -> bool:
        """False if a zero's residual may be clipped, which happens in small samples only."""
        expected = self.highest * self.model.highest_total
        is_clipped = expected / (1 + expected / self.theta) > self.fewest_cells
        return self.term != Term.PEARSON or not bool(is_clipped.any())

    def cost(self) -> float:
        """An estimate, in values read."""
        xp, stack = self.xp, self.stack
        detected = self._largest(stack.detected)
        n_entries = (self.groups.stop - self.groups.start + len(stack)) * detected.shape[1]
        cost = (len(self.angles) + 1) * (float(detected.sum()) + TABLE_COST * n_entries)
        if self.term == Term.PEARSON:  # a clipped value's square exceeds about its gene's total
            least_total = -self._largest(xp.where(stack.eligible, -stack.totals, -np.inf))
            squares = self._largest(stack.sums(Term.SQUARES)[1])
            n_exact = float(xp.minimum(detected, squares / least_total).sum())
            cost += EXACT_COST * n_exact * len(stack) / len(stack.pieces) / 2
        return float(cost)

    def interpolated_sums(self) -> tuple[Array, Array]:
        xp, stack, shares = self.xp, self.stack, self.model.shares
        exact = self._values_that_may_be_clipped() if self.term == Term.PEARSON else None
        positions = xp.log1p(self.steepness * shares)
        for piece, samples in enumerate(self.samples):
            radius = xp.where(self.radius[piece] > 0, self.radius[piece], 1.0)
            positions[samples] = xp.clip((positions[samples] - self.middle[piece]) / radius, -1, 1)

        # The barycentric formula, on the sums without their known dependence on the share.
        first, second, all_weights = (xp.zeros(shares.shape) for _ in range(3))
        for node, (node_shares, table) in enumerate(self._sums_by_group(exact)):
            distances = positions - math.cos(self.angles[node])
            distances[distances == 0] = 1e-100
            weights = (-1) ** node * math.sin(self.angles[node]) / distances
            all_weights += weights
            for piece, samples in enumerate(self.samples):
                sums, share = self._sums_by_sample(piece, table), node_shares[piece]
                if self.term == Term.PEARSON:
                    first[samples] += weights[samples] * xp.sqrt(share) * sums[..., 0]
                    second[samples] += weights[samples] * share * sums[..., 1]
                else:
                    known = 2 * stack.totals[samples] * xp.log(xp.where(share > 0, share, 1.0))
                    first[samples] += weights[samples] * (sums[..., 0] + known)
            del table  # before the next pass makes another
        divisors = xp.where(shares > 0, shares, 1.0)
        if exact is None:
            return first / all_weights - 2 * stack.totals * xp.log(divisors), second
        first /= all_weights * xp.sqrt(divisors)
        second /= all_weights * divisors
        self._add_exactly(exact, first, second)
        return first, second

    def _largest(self, by_sample: Array) -> Array:
        return self.xp.stack([by_sample[samples].max(axis=0) for samples in self.samples])

    def _sums_by_sample(self, piece: int, table: Array) -> Array:
        own, first = self.stack.pieces[piece], self.groups.start
        rows = table[own.groups.start - first : own.groups.stop - first]
        sums = weighted_rows(own.membership, rows.reshape(len(rows), -1))
        return sums.reshape(len(sums), -1, 2)

    def _sums_by_group(self, left_out: Entries | None) -> Iterator[tuple[Array, Array]]:
        """For each node, its shares (pieces × genes) and the unclipped sums (groups × genes × 2).

        A matrix that is not in memory serves as many nodes in one pass as the budget allows.
        """
        counts, n_groups = self.stack.counts, self.groups.stop - self.groups.start
        most_rows = min(limits.TABLE_BYTES // (32 * counts.source.shape[1]), MAX_GROUPS)
        step = 1 if counts.source.resident else max(1, most_rows // n_groups)
        for start in range(0, len(self.angles), step):
            places = np.cos(self.angles[start : start + step]).tolist()
            shares = [self.xp.expm1(self.middle + x * self.radius) / self.steepness for x in places]
            table = counts.in_gene_order(self._read(shares))
            for node, node_shares in enumerate(shares):
                sums = table[node * n_groups : (node + 1) * n_groups]
                if left_out is not None:
                    self._take_out(left_out, node_shares, sums)
                yield node_shares, sums
            del table, sums

    def _read(self, shares: list[Array]) -> Array:
        """One pass, into a table that has the groups of one node after those of the other."""
        stack, n_groups = self.stack, self.groups.stop - self.groups.start
        nodes = np.arange(len(shares))[:, None]
        rows = nodes * n_groups + np.arange(stack.n_groups) - self.groups.start
        share_rows = nodes * len(stack.pieces) + np.maximum(self.piece_of_group[self.groups], 0)
        summands = Summands(
            (self.term,),
            labels=stack.labels,
            targets=np.where(self.piece_of_group >= 0, rows, -1).astype(np.int16),
            cell_totals=stack.cell_totals,
            shares=self.xp.concatenate(shares),
            share_rows=share_rows.astype(np.int16).ravel(),
            clips=np.full(share_rows.size, np.inf),
            overdispersion=1.0 / self.theta,
        )
        return stack.counts.sums(summands, share_rows.size).table

    def _values_that_may_be_clipped(self) -> Entries:
        """Those that would be at their gene's lowest share, in their voter's smallest sample."""
        xp, stack, model = self.xp, self.stack, self.model
        assert stack.cell_totals is not None
        steps = xp.arange(DEPTH_CLASSES) / DEPTH_CLASSES
        least_totals = model.lowest_total * (model.highest_total / model.lowest_total) ** steps
        classes = xp.searchsorted(least_totals[1:], stack.cell_totals, side="right")
        pieces = xp.asarray(np.append(self.piece_of_group, np.int16(-1)))[stack.labels]
        labels = xp.where(pieces >= 0, pieces * DEPTH_CLASSES + classes, -1).astype(np.int16)

        expected = self.lowest[:, None] * least_totals[:, None]
        variances = expected + expected * expected / self.theta
        thresholds = expected + xp.sqrt(self.fewest_cells[:, None] * variances)
        thresholds = xp.where(expected > 0, thresholds, np.inf)
        return stack.counts.values_above(labels, thresholds.reshape(-1, expected.shape[2]))

    def _take_out(self, entries: Entries, shares: Array, table: Array) -> None:
        xp, stack = self.xp, self.stack
        assert stack.cell_totals is not None
        groups = stack.labels[entries.cells].astype(np.int64)
        pieces = xp.asarray(self.piece_of_group)[groups].astype(np.int64)
        expected = stack.cell_totals[entries.cells] * shares[pieces, entries.genes]
        pairs = _pearson_pair(entries.values, expected, self.theta, np.inf)
        places = 2 * ((groups - self.groups.start) * shares.shape[1] + entries.genes)
        xp.add.at(table.reshape(-1), (places[:, None] + xp.arange(2)).ravel(), -pairs.ravel())

    def _add_exactly(self, entries: Entries, first: Array, second: Array) -> None:
        xp, stack, shares = self.xp, self.stack, self.model.shares
        assert stack.cell_totals is not None
        totals, clips = stack.cell_totals[entries.cells], xp.sqrt(stack.n_cells[:, 0])
        for items, samples in stack.in_samples(stack.labels[entries.cells], width=16):
            places = samples * shares.shape[1] + entries.genes[items]
            expected = totals[items] * shares.reshape(-1)[places]
            pairs = _pearson_pair(entries.values[items], expected, self.theta, clips[samples])
            xp.add.at(first.reshape(-1), places, pairs[:, 0])
            xp.add.at(second.reshape(-1), places, pairs[:, 1])
