"""Run on the CPU and on the GPU, and compare them stage by stage. Exits with 1 on a mismatch."""

from argparse import ArgumentParser, Namespace

import glp_gpu as glp
from glp_gpu.api import opened
from glp_gpu.cli.options import (
    add_input,
    add_selection_options,
    data_of,
    selection_options,
    with_columns,
)

SIMULATED_CELLS = 5000


def add_arguments(parser: ArgumentParser) -> None:
    add_input(parser, nargs="*")
    add_selection_options(parser, device=False)
    parser.epilog = f"Without INPUT, {SIMULATED_CELLS:,} cells are simulated."


def run(arguments: Namespace) -> int:
    options = selection_options(arguments)
    with opened(data_of(arguments) or glp.simulate(SIMULATED_CELLS), arguments.genes_in) as dataset:
        parity = glp.check_parity(dataset, **with_columns(options, dataset))
    print(parity)
    return 0 if parity.ok else 1
