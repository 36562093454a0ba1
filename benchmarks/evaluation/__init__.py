"""The parts of `benchmarks/quality.py`, which judges gene lists by what they recover."""
