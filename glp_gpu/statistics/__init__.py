"""From a matrix to sums by group, and from those to sums by sample."""
