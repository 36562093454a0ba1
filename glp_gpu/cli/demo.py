"""Simulate cells with planted markers, select genes with stability, and count the markers found."""

import time
from argparse import ArgumentParser, Namespace

import glp_gpu as glp
from glp_gpu.cli.summary import describe, print_facts

#: Each option's default and help.
SIZES = {
    "--n-cells": (20_000, "cells to simulate"),
    "--n-genes": (30_000, "genes to simulate"),
    "--n-top-genes": (1000, "genes to select"),
    "--n-draws": (100, "draws of half the cells"),
    "--seed": (0, "seed of the simulation and of the draws"),
}


def add_arguments(parser: ArgumentParser) -> None:
    for flag, (default, text) in SIZES.items():
        text += f" (default: {default})"
        parser.add_argument(flag, type=int, default=default, metavar="N", help=text)
    text = "where to simulate and compute (default: cpu)"
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu", help=text)


def run(arguments: Namespace) -> int:
    stability = glp.Stability(n_draws=arguments.n_draws, seed=arguments.seed)
    adata = glp.simulate(
        arguments.n_cells, arguments.n_genes, seed=arguments.seed, device=arguments.device
    )
    types, donors = adata.obs["cell_type"].nunique(), adata.obs["donor"].nunique()
    started = time.perf_counter()
    selection = glp.select(adata, n_top_genes=arguments.n_top_genes, stability=stability)
    seconds = time.perf_counter() - started

    is_marker = adata.var["marker"].to_numpy()
    is_eligible = selection.genes["hvg_eligible"].to_numpy()
    by_chance = len(selection.top) * is_marker[is_eligible].mean()
    print_facts(
        {
            "simulated": f"{types} cell types in {donors} donors",
            **describe(selection),
            "markers": f"found {is_marker[selection.top].sum():,} of the {is_marker.sum():,} "
            f"planted; random genes would find {by_chance:.0f}",
            "time": f"{seconds:.2f} s, with any compiling on a first run",
        }
    )
    return 0
