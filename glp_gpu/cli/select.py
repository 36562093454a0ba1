"""Select genes from a file of raw counts, in bounded memory."""

import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import glp_gpu as glp
from glp_gpu.cli.gene_lists import match_gene_list
from glp_gpu.cli.options import add_input, add_selection_options, selection_options
from glp_gpu.cli.summary import describe, print_facts
from glp_gpu.cli.table import separator_for, write_table
from glp_gpu.common.outputs import atomic_output
from glp_gpu.sources import Dataset, open_dataset
from glp_gpu.sources.files.tenx import files_with
from glp_gpu.sources.symbols import SYMBOL_COLUMNS, read_symbols


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s INPUT -o genes.csv [options]"
    add_input(parser)
    outputs = parser.add_argument_group("outputs (at least one)")
    text = "the table of all genes: .csv or .tsv, with or without .gz"
    outputs.add_argument("-o", "--output", type=Path, metavar="TABLE", help=text)
    text = "a self-contained page with plots, diagnostics and every decision"
    outputs.add_argument("--report", type=Path, metavar="FILE.html", help=text)
    add_selection_options(parser, device=True)
    lists = parser.add_argument_group("gene lists (UTF-8 text, one name a line)")
    text = "genes that are always selected, within --n-top-genes"
    lists.add_argument("--include", type=Path, metavar="FILE", help=text)
    lists.add_argument("--exclude", type=Path, metavar="FILE", help="genes that are never selected")
    text = (
        "var column of symbols, for the lists and the table "
        f"(default: {' or '.join(SYMBOL_COLUMNS)}, if there is one)"
    )
    lists.add_argument("--gene-symbols", metavar="COLUMN", help=text)
    text = "let a running Dask cluster read the input, from a shared file system"
    parser.add_argument_group("cluster").add_argument("--scheduler", metavar="ADDRESS", help=text)


def run(arguments: Namespace) -> int:
    started = time.perf_counter()
    table, report = arguments.output, arguments.report
    if not (table or report):
        raise ValueError("Say where the result goes: -o genes.csv, or --report report.html.")
    if report and report.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"The report {report} is a web page: end its name in .html.")
    options = selection_options(arguments)
    others = [arguments.include, arguments.exclude, arguments.draws]
    inputs = [*files_with(arguments.input), *filter(None, others)]

    with ExitStack() as stack:
        new_report = report and stack.enter_context(atomic_output(report, inputs))
        # The table is in place before the report starts, and so survives its failure.
        with ExitStack() as table_stack:
            new_table = table and table_stack.enter_context(atomic_output(table, inputs))
            separator = table and separator_for(table)
            dataset = stack.enter_context(_opened(arguments.input, arguments.scheduler))
            symbols = read_symbols(dataset, arguments.gene_symbols)
            selection = glp.select(dataset, **options | _listed_genes(arguments, dataset, symbols))
            if table:
                write_table(selection, symbols, new_table, separator)
        if report:
            glp.write_report(dataset, selection, new_report, gene_symbols=arguments.gene_symbols)

    written = " and ".join(str(path) for path in (table, report) if path)
    facts = {"input": str(arguments.input), **describe(selection, symbols)}
    print_facts({**facts, "wrote": f"{written} after {time.perf_counter() - started:.1f} s"})
    return 0


@contextmanager
def _opened(path: Path, scheduler: str | None) -> Iterator[Dataset]:
    if scheduler is None:
        with open_dataset(path) as dataset:
            yield dataset
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise ImportError("--scheduler needs Dask: install the `dask` extra.") from error
    from glp_gpu.sources.dask.cluster import ClusterFile

    with ClusterFile(path.expanduser()) as dataset, Client(scheduler):
        yield dataset


def _listed_genes(
    arguments: Namespace, dataset: Dataset, symbols: pd.Index | None
) -> dict[str, Any]:
    """`--include` as `include`, and `--exclude` as `mask_var`."""
    if not (arguments.include or arguments.exclude):
        return {}
    names = dataset.names("var")
    spellings = [names] if symbols is None else [names, symbols]
    included, excluded = (
        match_gene_list(path, spellings) if path else np.zeros(len(names), bool)
        for path in (arguments.include, arguments.exclude)
    )
    if len(both := spellings[-1][included & excluded]):
        raise ValueError(f"--include and --exclude share {len(both):,} genes, such as {both[0]!r}.")
    options: dict[str, Any] = {}
    if arguments.include:
        options["include"] = names[included].tolist()
    if arguments.exclude:
        options["mask_var"] = ~excluded
    if arguments.exclude and arguments.mask_var:
        # As objects, so that `select` still refuses a column that is not boolean.
        allowed = dataset.column("var", arguments.mask_var).to_numpy(object)
        options["mask_var"] = np.where(excluded, False, allowed)
    return options
