"""The share of a run that holds the interpreter lock, and so cannot use a second core.

python benchmarks/lock.py [cells]

The profiling timer interrupts whichever thread is using the CPU, and a compiled handler notes
whether that thread holds the lock. Other processes therefore do not disturb the shares.
"""

import ctypes
import signal
import sys
import tempfile
import time
import warnings

import numba
from harness import describe_machine, print_header, print_row, seconds, verdict

import glp_gpu as glp

MARKS = ctypes.create_string_buffer(b"01")


def lock_share(work, cpu_seconds=4.0):
    """The share of its CPU time in which some work holds the lock, and the CPU time of one run."""
    libc, size = ctypes.CDLL(None), ctypes.c_size_t
    write = ctypes.CFUNCTYPE(size, ctypes.c_int, size, size)(("write", libc))
    holds_lock = ctypes.CFUNCTYPE(ctypes.c_int)(("PyGILState_Check", ctypes.pythonapi))
    work()
    with tempfile.TemporaryFile() as notes:
        descriptor, marks = notes.fileno(), ctypes.addressof(MARKS)

        @numba.cfunc("void(intc)")
        def note(_):
            write(descriptor, marks + holds_lock(), 1)

        libc.signal(signal.SIGPROF, ctypes.c_void_p(note.address))
        signal.setitimer(signal.ITIMER_PROF, 0.001, 0.001)
        start, n_runs = time.process_time(), 0
        try:
            while (spent := time.process_time() - start) < cpu_seconds:
                work()
                n_runs += 1
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
            signal.signal(signal.SIGPROF, signal.SIG_IGN)
        notes.seek(0)
        noted = notes.read()
    return noted.count(b"1") / len(noted), spent / n_runs


def main(n_cells=200_000):
    adata, draws = glp.simulate(n_cells, n_donors=40), glp.Stability()
    cases = {
        "100 draws": {"stability": draws},
        "40 batches × 100 draws": {"stability": draws, "batch_key": "donor"},
    }
    print(f"{n_cells:,} cells; {describe_machine()}")
    print_header("case", "CPU time", "holding the lock", "share", "target")
    for name, options in cases.items():
        with warnings.catch_warnings(action="ignore"):
            share, spent = lock_share(lambda options=options: glp.select(adata, **options))
        met = verdict("under 10%", share < 0.1)
        print_row(name, seconds(spent), seconds(share * spent), f"{share:.1%}", met)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
