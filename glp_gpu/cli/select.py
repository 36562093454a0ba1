"""Select genes from files of raw counts, in bounded memory."""

import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import glp_gpu as glp
from glp_gpu.cli.extract_file import write_extract
from glp_gpu.cli.gene_lists import match_gene_list
from glp_gpu.cli.options import (
    add_input,
    add_selection_options,
    columns_named,
    data_of,
    flag,
    selection_options,
    with_columns,
)
from glp_gpu.cli.summary import describe, describe_groups, print_facts
from glp_gpu.cli.table import (
    Selections,
    list_text,
    params_text,
    separator_for,
    table_text,
    write_text,
)
from glp_gpu.common.outputs import atomic_output
from glp_gpu.extraction import Extraction
from glp_gpu.sources.base import Dataset
from glp_gpu.sources.inputs import files_of, named_parts, open_data
from glp_gpu.sources.parts import Parts
from glp_gpu.sources.symbols import SYMBOL_COLUMNS, read_symbols

STANDARD_OUTPUT = Path("-")
#: Each output's metavar and help. They are written in this order, the quick ones first.
OUTPUTS = {
    "output": ("TABLE", "the table of all genes: .csv or .tsv, with or without .gz"),
    "params": ("FILE.json", "every decision, as JSON; - for standard output"),
    "genes": ("LIST", "the selected genes, best first, one a line; - for standard output"),
    "extract": ("FILE.h5ad", "the counts of the selected genes, with obs and each cell's total"),
    "report": ("FILE.html", "a self-contained page with plots, diagnostics and every decision"),
}
FAMILIES = {family.name.lower().replace("_", "-"): family for family in glp.Family}


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s INPUT [INPUT …] -o genes.csv [options]"
    add_input(parser, nargs="+")
    outputs = parser.add_argument_group("outputs (at least one)")
    for name, (metavar, text) in OUTPUTS.items():
        flags = ["-o"] * (name == "output") + [flag(name)]
        outputs.add_argument(*flags, type=Path, metavar=metavar, help=text)
    add_selection_options(parser, device=True)
    text = "obs column: select within each of its labels, such as cell types"
    groups = parser.add_argument_group("groups")
    groups.add_argument("--groupby", metavar="COLUMN", action="append", help=text)
    lists = parser.add_argument_group("gene lists (UTF-8 text, one name a line)")
    text = "genes that are always selected, within --n-top-genes"
    lists.add_argument("--include", type=Path, metavar="FILE", help=text)
    text = "genes that are never selected; patterns such as MT-* work too"
    lists.add_argument("--exclude", type=Path, metavar="FILE", help=text)
    text = f"also exclude these families, with commas between them: {', '.join(FAMILIES)}"
    lists.add_argument("--exclude-family", metavar="NAME", action="append", help=text)
    text = (
        "var column of symbols, for the lists and the table "
        f"(default: {' or '.join(SYMBOL_COLUMNS)}, if there is one)"
    )
    lists.add_argument("--gene-symbols", metavar="COLUMN", help=text)
    text = "let a running Dask cluster read the input, from a shared file system"
    parser.add_argument_group("cluster").add_argument("--scheduler", metavar="ADDRESS", help=text)


def run(arguments: Namespace) -> int:
    started = time.perf_counter()
    wanted, data = _wanted_outputs(arguments), data_of(arguments)
    options = selection_options(arguments) | {"gene_symbols": arguments.gene_symbols}
    families = _families(arguments.exclude_family or [])
    inputs = [
        *files_of(data),
        *filter(None, [arguments.include, arguments.exclude, arguments.draws]),
    ]
    with ExitStack() as stack:
        # All are checked before the work. Each is in place before the next starts, and so
        # survives that one's failure.
        pending = {name: stack.enter_context(ExitStack()) for name in wanted}
        paths = {
            name: path
            if path == STANDARD_OUTPUT
            else pending[name].enter_context(atomic_output(path, inputs))
            for name, path in wanted.items()
        }
        if "output" in wanted:
            separator_for(wanted["output"])
        dataset = stack.enter_context(_opened(data, arguments.scheduler, arguments.genes_in))
        selections = _select(
            arguments, dataset, options | _listed_genes(arguments, dataset, families)
        )
        # Standard output comes last: its reader may stop early, or start on the files.
        for name, path in sorted(paths.items(), key=lambda each: each[1] == STANDARD_OUTPUT):
            _write(name, path, dataset, selections, arguments)
            pending[name].close()
    facts = describe(selections[None]) if None in selections else describe_groups(selections)
    first, *others = map(str, arguments.inputs)
    written = ", ".join(str(path) for path in wanted.values() if path != STANDARD_OUTPUT)
    print_facts(
        {
            "input": first + (f" and {len(others):,} more" if others else ""),
            **facts,
            "wrote": f"{written or 'standard output'} after {time.perf_counter() - started:.1f} s",
        },
        sys.stderr if STANDARD_OUTPUT in wanted.values() else sys.stdout,
    )
    return 0


def _wanted_outputs(arguments: Namespace) -> dict[str, Path]:
    wanted: dict[str, Path] = {name: path for name in OUTPUTS if (path := getattr(arguments, name))}
    if not wanted:
        raise ValueError(
            "Say where the result goes: -o genes.csv, --genes list.txt, --extract subset.h5ad or "
            "--report report.html."
        )
    if "report" in wanted and wanted["report"].suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"The report {wanted['report']} is a web page: end its name in .html.")
    if "extract" in wanted and wanted["extract"].suffix.lower() != ".h5ad":
        raise ValueError(f"The counts {wanted['extract']} are an AnnData: end the name in .h5ad.")
    if "extract" in wanted:
        folder = wanted["extract"].expanduser().resolve().parent
        if any(folder == each.expanduser().resolve() for each in arguments.inputs):
            raise ValueError(f"In the input folder, {wanted['extract']} would be read as a sample.")
    for name in ("include", "exclude"):
        if (path := getattr(arguments, name)) and not path.exists():
            raise ValueError(
                f"{flag(name)} takes a file of names or patterns, but there is no {path}."
            )
    # As in `--genes *.h5ad`, where the first input would be taken for the output and replaced.
    for name in wanted.keys() & {"genes", "params"}:
        if wanted[name].suffix.lower() in (".h5ad", ".h5", ".h5mu", ".loom", ".mtx", ".zip"):
            raise ValueError(f"{flag(name)} writes text, but {wanted[name]} is named like counts.")
    if len({path.expanduser().resolve() for path in wanted.values()}) < len(wanted):
        raise ValueError("Two outputs go to the same place. Give each its own.")
    for name in wanted.keys() & {"extract", "report"} if arguments.groupby else ():
        raise ValueError(
            f"{flag(name)} takes one selection. In place of --groupby, choose a group with "
            "--mask-obs COLUMN=VALUE."
        )
    return wanted


def _select(arguments: Namespace, dataset: Dataset, options: dict[str, Any]) -> Selections:
    options = with_columns(options, dataset)
    if arguments.groupby:
        return glp.select_by(dataset, columns_named(arguments.groupby, dataset), **options)
    return {None: glp.select(dataset, **options)}


def _write(
    name: str, path: Path, dataset: Dataset, selections: Selections, arguments: Namespace
) -> None:
    if name == "report":
        glp.write_report(dataset, selections[None], path, gene_symbols=arguments.gene_symbols)
    elif name == "extract":
        write_extract(Extraction(dataset, selections[None], device="cpu", all_cells=False), path)
    elif name == "output":
        write_text(table_text(selections, separator_for(arguments.output)), path)
    else:
        text = list_text(selections) if name == "genes" else params_text(selections)
        if path == STANDARD_OUTPUT:
            print(text, end="", flush=True)
        else:
            write_text(text, path)


@contextmanager
def _opened(data: Any, scheduler: str | None, genes_in: str | None) -> Iterator[Dataset]:
    if scheduler is None:
        with open_data(data, genes_in) as dataset:
            yield dataset
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise ImportError("--scheduler needs Dask: install the `dask` extra.") from error
    from glp_gpu.sources.dask.cluster import ClusterFile

    if (parts := named_parts(data)) is None:
        dataset = ClusterFile(data.expanduser())
    else:
        dataset = Parts(
            {name: partial(ClusterFile, Path(p).expanduser()) for name, p in parts.items()}
        )
    with dataset, Client(scheduler):
        yield dataset


def _families(given: list[str]) -> list[glp.Family]:
    names = [name.strip() for each in given for name in each.split(",")]
    spelt = [name.lower().replace("_", "-").replace("haemo", "hemo") for name in names]
    for name in (name for name, key in zip(names, spelt, strict=True) if key not in FAMILIES):
        raise ValueError(f"--exclude-family takes {', '.join(FAMILIES)}, not {name!r}.")
    return [FAMILIES[key] for key in spelt]


def _listed_genes(
    arguments: Namespace, dataset: Dataset, families: list[glp.Family]
) -> dict[str, Any]:
    """The options `include` and `exclude`."""
    if not (arguments.include or arguments.exclude):
        return {"exclude": families or None}
    names, symbols = dataset.names("var"), read_symbols(dataset, arguments.gene_symbols)
    spellings, nobody = [names] if symbols is None else [names, symbols], np.zeros(len(names), bool)
    included = match_gene_list(arguments.include, spellings) if arguments.include else nobody
    excluded = match_gene_list(arguments.exclude, spellings) if arguments.exclude else nobody
    if len(both := spellings[-1][included & excluded]):
        raise ValueError(f"--include and --exclude share {len(both):,} genes, such as {both[0]!r}.")
    return {
        "include": names[included].tolist() or None,
        "exclude": [*names[excluded].tolist(), *families] or None,
    }
