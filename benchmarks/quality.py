"""How well each flavor's genes recover the labelled cell types of some h5ad files.

python benchmarks/quality.py FILE.h5ad ... [--csv runs.csv]
"""

import argparse
import warnings
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from clustering import LabelledCells, usable_cells
from harness import describe_machine, print_header, print_row

import glp_gpu as glp

METRICS = ["ARI", "NMI", "silhouette", "recovered", "purity", "marker log2FC"]
FEW_CELLS = 10


def gene_lists(counts, n_genes, seeds):
    """Yield a method, its genes, and the seeds to cluster them with."""
    selections = glp.compare(counts, n_top_genes=n_genes).selections
    for method, selection in selections.items():
        yield method, selection.top, seeds
    eligible = np.flatnonzero(selections["glp"].genes["hvg_eligible"])
    for seed in seeds:
        yield "random", np.random.default_rng(seed).permutation(eligible)[:n_genes], [seed]


def read_labelled(path, label_key, layer):
    with warnings.catch_warnings(action="ignore"):  # Genes go by position, so names may repeat.
        adata = anndata.read_h5ad(path)
    kept = usable_cells(adata.obs[label_key])
    counts = adata.X if layer is None else adata.layers[layer]
    return counts[kept], adata.obs[label_key][kept]


def runs_on(path, options):
    counts, labels = read_labelled(path, options.label_key, options.layer)
    cells = LabelledCells(counts, labels)
    is_rare = np.ravel((counts > 0).sum(axis=0)) < FEW_CELLS
    for n_genes in options.n_top_genes:
        for method, genes, seeds in gene_lists(counts, n_genes, range(options.n_seeds)):
            of_list = {"data": path.stem, "genes": n_genes, "method": method}
            of_list["rare picks"] = is_rare[genes].mean()
            for metrics in cells.evaluate(genes, seeds):
                yield of_list | metrics


def spread(values):
    """Mean ± standard deviation, or the value alone where the seeds cannot change it."""
    mean = f"{values.mean():.3f}"
    return f"{mean} ± {values.std():.3f}" if values.nunique() > 1 else mean


def print_table(title, table):
    print(f"\n{title}")
    print_header("method", *table.columns)
    for method, row in table.iterrows():
        print_row(method, *row)


def against_glp(ari):
    """From methods × data sets. The sets differ far more than the seeds do, so pair by set."""
    lead = ari - ari.loc["glp"]
    table = {"median ARI": ari.median(axis=1).map("{:.3f}".format)}
    table["mean less GLP's"] = lead.mean(axis=1).map("{:+.3f}".format)
    table["standard error"] = lead.sem(axis=1).map("{:.3f}".format)
    return pd.DataFrame(table)


def by_data(runs, column, summary):
    return runs.pivot_table(column, "method", "data", summary, sort=False)


def report(runs, details):
    overall = runs.groupby(["method", "seed"], sort=False)[METRICS].mean()
    print_table("Mean over the data sets", overall.groupby("method", sort=False).agg(spread))
    for metric in METRICS if details else ["ARI"]:
        print_table(metric, by_data(runs, metric, spread))
    print_table("ARI across the data sets", against_glp(by_data(runs, "ARI", "mean")))
    rare = by_data(runs, "rare picks", "mean").map("{:.1%}".format)
    print_table(f"Picks seen in fewer than {FEW_CELLS} cells", rare)
    if details:
        for name, rows in runs.groupby("data", sort=False):
            purity = pd.DataFrame(list(rows["purity by type"]), rows["method"])
            print_table(f"Purity in {name}", purity.groupby("method", sort=False).agg(spread))
    missed = (runs["extra clusters"] != 0).sum()
    print(f"\nNo resolution gave as many clusters as types in {missed} of {len(runs)} runs.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="+", type=Path, help="h5ad files of raw counts")
    parser.add_argument("--label-key", default="cell_type", help="the obs column of labels")
    parser.add_argument("--layer", help="where the counts are, if not in X")
    parser.add_argument("--n-top-genes", nargs="+", type=int, default=[1000, 2000])
    parser.add_argument("--n-seeds", type=int, default=5)
    parser.add_argument("--details", action="store_true", help="every metric by set and type")
    parser.add_argument("--csv", type=Path, help="also write one row a run")
    options = parser.parse_args()

    print(describe_machine("scikit-learn", "igraph"))
    runs = pd.DataFrame([run for path in options.files for run in runs_on(path, options)])
    if options.csv:
        runs.drop(columns="purity by type").to_csv(options.csv, index=False)
    for n_genes, rows in runs.groupby("genes"):
        print(f"\n## {n_genes:,} genes")
        report(rows, options.details)


if __name__ == "__main__":
    main()
