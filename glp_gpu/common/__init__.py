"""What every stage uses: arrays, blocks, sorting, threads, limits and output files."""
