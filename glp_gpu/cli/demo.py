"""Simulate cells with planted markers and programs, and count how many of them two flavors find."""

import time
from argparse import ArgumentParser, Namespace

import pandas as pd

import glp_gpu as glp
from glp_gpu.cli.summary import describe, print_facts

#: Each option's default and help.
SIZES = {
    "--n-cells": (10_000, "cells to simulate"),
    "--n-genes": (30_000, "genes to simulate"),
    "--n-top-genes": (1000, "genes to select"),
    "--n-draws": (100, "draws of half the cells, for the stability of glp"),
    "--seed": (0, "seed of the simulation and of the draws"),
}
#: The planted structure shrinks with a small simulation, which has no room for more.
MOST_RARE_CELLS, CELLS_PER_RARE_CELL, FEWEST_GENES_FOR_RARE_TYPE = 100, 400, 500
MOST_PROGRAMS, GENES_PER_PROGRAM = 5, 2000


def add_arguments(parser: ArgumentParser) -> None:
    for flag, (default, text) in SIZES.items():
        text += f" (default: {default})"
        parser.add_argument(flag, type=int, default=default, metavar="N", help=text)
    text = "where to simulate and compute (default: cpu)"
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu", help=text)


def run(arguments: Namespace) -> int:
    stability = glp.Stability(n_draws=arguments.n_draws, seed=arguments.seed)
    n_cells, n_genes = arguments.n_cells, arguments.n_genes
    n_rare = min(n_cells // CELLS_PER_RARE_CELL, MOST_RARE_CELLS)
    has_rare_type = n_rare > 0 and n_genes >= FEWEST_GENES_FOR_RARE_TYPE
    adata = glp.simulate(
        n_cells,
        n_genes,
        seed=arguments.seed,
        rare_types=[n_rare] if has_rare_type else [],
        n_programs=min(n_genes // GENES_PER_PROGRAM, MOST_PROGRAMS),
        device=arguments.device,
    )
    types, donors = adata.obs["cell_type"].nunique(), adata.obs["donor"].nunique()
    print(f"Simulated {types} cell types in {donors} donors. Times include any first compiling.")

    planted = {"markers": adata.var["marker"]}
    if has_rare_type:
        planted[f"{n_rare}-cell type"] = adata.var["marker_of"] == "rare0"
    if "program" in adata.var:
        planted["program genes"] = adata.var["program"].notna()
    # A draw of glp_neighbors finds the neighbours afresh, which is too slow for a demo.
    for flavor, draws in (("glp", stability), ("glp_neighbors", None)):
        started = time.perf_counter()
        selection = glp.select(adata, flavor, n_top_genes=arguments.n_top_genes, stability=draws)
        seconds = time.perf_counter() - started
        found = {kind: _tally(selection, is_planted) for kind, is_planted in planted.items()}
        print()
        print_facts({**describe(selection), **found, "time": f"{seconds:.2f} s"})
    return 0


def _tally(selection: glp.Selection, is_planted: pd.Series) -> str:
    by_chance = len(selection.top) * is_planted[selection.genes["hvg_eligible"]].mean()
    return (
        f"found {is_planted.iloc[selection.top].sum():,} of the {is_planted.sum():,} planted; "
        f"random genes would find {by_chance:.0f}"
    )
