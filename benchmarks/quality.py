"""How well gene lists recover labelled cell types, also after Harmony, and a known trajectory.

python benchmarks/quality.py FILE.h5ad ... [--competitors FOLDER] [--cache FILE] [--csv FILE]
"""

import argparse
import sys
from itertools import chain
from pathlib import Path

import pandas as pd
from evaluation import tables, tasks
from evaluation.cache import Cache
from evaluation.data import read_labelled
from evaluation.gene_lists import competitor_lists, control_lists, flavor_lists
from harness import describe_machine, print_header, print_row
from threadpoolctl import threadpool_limits

from glp_gpu.flavors import FLAVORS

#: The metrics that are printed for each task. `--csv` has all of them.
PRINTED = {
    "cell_types": ["purity", "ARI", "NMI", "silhouette"],
    "harmony": ["purity", "ARI", "mixing"],
    "trajectory": ["diffusion", "shortest path"],
}


def lists_and_tasks(data, options):
    """Yield a size, a method, its genes, and the tasks and numbers of components to try."""
    sizes, plain = options.n_top_genes, [tasks.cell_types]
    if data.times is not None:
        plain.append(tasks.trajectory)
    controls = control_lists(data, sizes)
    theirs = competitor_lists(data, options.competitors, sizes) if options.competitors else []
    for of_list in chain(flavor_lists(data, options.flavors, sizes, None), controls, theirs):
        yield *of_list, plain, options.n_components
    if data.batches is not None:
        for of_list in chain(flavor_lists(data, options.flavors, sizes, data.batches), controls):
            yield *of_list, [tasks.harmony], [max(options.n_components)]


def all_runs(options):
    cache = Cache(options.cache)
    for path in options.files:
        keys = (options.label_key, options.batch_key, options.time_key)
        data = read_labelled(path, options.layer, *keys)
        print(path.name if data else f"{path.name} has no labels, and is left out", file=sys.stderr)
        if data is None:
            continue
        for n_genes, method, genes, *trials in lists_and_tasks(data, options):
            of_list = {"set": data.name, "method": method, "genes": n_genes, "selected": len(genes)}
            for task, n_components, metrics in tasks.judge(data, genes, *trials, cache):
                yield of_list | {"task": task, "components": n_components} | metrics


def shown(cell):
    if pd.isna(cell):
        return "–"
    return f"{cell:.3f}" if isinstance(cell, float) else cell


def print_table(title, table):
    print(f"\n{title}")
    print_header("method", *table.columns)
    for row in table.itertuples():
        print_row(*map(shown, row))


def report(runs, options):
    for (task, n_components), rows in runs.groupby(["task", "components"]):
        print(f"\n## {task}, {n_components} components: {', '.join(rows['set'].unique())}")
        for metric in PRINTED[task]:
            print_table(f"Mean {metric}, by number of genes", tables.by_size(rows, metric))
        shared = tables.competitors_sets(rows, options.flavors)
        if len(shared):
            title = f"Mean purity on the competitors' sets: {', '.join(shared['set'].unique())}"
            print_table(title, tables.by_size(shared, "purity"))
        detailed = rows[rows["genes"].isin(options.by_set)]
        for n_genes, of_size in detailed.groupby("genes"):
            for metric in PRINTED[task][:2]:
                scores = tables.by_set(of_size, metric)
                print_table(f"{n_genes:,} genes: {metric} by set", scores)
                if options.reference in scores.index:
                    title = f"{n_genes:,} genes: the lead of {options.reference} in {metric}"
                    print_table(title, tables.leads(scores, options.reference))
    extra = runs["extra clusters"].dropna()
    print(
        f"\nThe clusters were not as many as the types in {sum(extra != 0)} of {len(extra)} runs."
    )


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("files", nargs="+", type=Path, help="h5ad files of raw counts")
    add("--layer", help="where the counts are, if not in X")
    add("--label-key", default="cell_type", help="the obs column of labels")
    add("--batch-key", default="batch", help="sets with this column are also integrated")
    add("--time-key", default="time", help="sets with this column are also ordered in pseudotime")
    add("--flavors", nargs="+", choices=list(FLAVORS), default=list(FLAVORS), metavar="FLAVOR")
    add("--competitors", type=Path, help="a folder of other tools' lists, as METHOD.SET.csv.gz")
    add("--n-top-genes", nargs="+", type=int, default=[50, 200, 1000, 2000])
    add("--n-components", nargs="+", type=int, default=[10, 30], help="Harmony takes the most")
    add("--by-set", nargs="*", type=int, default=[50, 1000], help="sizes to print set by set")
    add("--reference", default="glp_neighbors", help="the method whose lead is printed for those")
    add("--cache", type=Path, help="a file that keeps each list's metrics for the next run")
    add("--csv", type=Path, help="also write one row a run")
    return parser.parse_args()


def main():
    options = parse_options()
    print(describe_machine("scikit-learn", "igraph", "harmonypy", "scanpy"))
    # Rounding in BLAS depends on the number of threads, and a cluster can turn on it.
    with threadpool_limits(1):
        runs = pd.DataFrame(all_runs(options))
    if runs.empty:
        sys.exit(f"No file has the obs column {options.label_key!r}. Name it with --label-key.")
    if options.csv:
        runs.to_csv(options.csv, index=False)
    report(runs, options)


if __name__ == "__main__":
    main()
