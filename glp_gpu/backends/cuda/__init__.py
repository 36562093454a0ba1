"""Launchers for `kernels/`. `glp_gpu.backends.contracts` says what each does.

They use CuPy's current device, stream and allocator, and never set one.
"""
