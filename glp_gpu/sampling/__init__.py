"""Which cells are scored together: batches, voters and draws, and the order of the work."""
