"""Run on the CPU and on the GPU, and compare them stage by stage. Exits with 1 on a mismatch."""

from argparse import ArgumentParser, Namespace

import glp_gpu as glp
from glp_gpu.cli.options import add_input, add_selection_options, selection_options

SIMULATED_CELLS = 5000


def add_arguments(parser: ArgumentParser) -> None:
    add_input(parser, nargs="?")
    add_selection_options(parser, device=False)
    parser.epilog = f"Without INPUT, {SIMULATED_CELLS:,} cells are simulated."


def run(arguments: Namespace) -> int:
    options = selection_options(arguments)
    parity = glp.check_parity(arguments.input or glp.simulate(SIMULATED_CELLS), **options)
    print(parity)
    return 0 if parity.ok else 1
