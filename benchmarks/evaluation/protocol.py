"""The settings of the evaluation. Every constant here is part of the cache's keys."""

SEED = 0
#: Genes are selected from all cells, and judged on at most this many of the labelled ones.
MAX_CELLS = 6000
#: A neighbourhood, which counts its own cell.
N_NEIGHBOURS = 20
#: Seurat's defaults, for what the GLP paper leaves open.
CELL_TOTAL, MAX_SCALED, MIN_JACCARD = 1e4, 10, 1 / 15
#: The search for the resolution that gives as many clusters as types.
FIRST_RESOLUTION, LOWEST_RESOLUTION, HIGHEST_RESOLUTION, MAX_TRIALS = 0.5, 0.002, 20.0, 10
#: The markers of a cluster, for the fold change.
N_MARKERS = 50
SILHOUETTE_CELLS = 2000
#: Pseudotime starts from each of this many cells of the first stage in turn.
MAX_ROOTS = 4
