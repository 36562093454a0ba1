"""The primitives in Numba. `glp_gpu.backends.contracts` says what each does."""
