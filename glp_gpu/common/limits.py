"""The sizes that the package takes on, and the memory that it allows itself."""

MAX_CELLS = 1 << 30
MAX_GENES = 1 << 20
MAX_BATCHES = 10_000
#: The labels of `select_by`.
MAX_SELECTIONS = 1_000
MAX_DRAWS = 10_000
MAX_BATCH_DRAWS = 1_000_000

#: The sums of one pass. Several batches share half of this; a single one may take it all.
TABLE_BYTES = 1 << 30
#: The merged scores and batch votes of the draws that are under way.
ROUND_BYTES = 1 << 28
#: The samples that are fitted together, and the most samples × genes.
STACK_SAMPLES = 128
STACK_VALUES = 1 << 23


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise ValueError(f"There are {count:,} {what}, but the limit is {limit:,}.")
