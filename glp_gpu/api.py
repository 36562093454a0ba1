"""`select` and `highly_variable_genes`."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pandas as pd

from glp_gpu.flavors import Flavor, flavor_of
from glp_gpu.options import Eligibility, Stability
from glp_gpu.results.annotation import annotate
from glp_gpu.results.cautions import cautions, warn
from glp_gpu.results.selection import Selection
from glp_gpu.sources import Dataset, open_dataset
from glp_gpu.sources.anndata_internals import keep_genes
from glp_gpu.workflow.assembly import make_selection
from glp_gpu.workflow.problem import Problem, Request, check_option_names, resolve
from glp_gpu.workflow.run import run


def select(
    data: Any,
    flavor: str | Flavor = "glp",
    *,
    n_top_genes: int = 1000,
    min_score: float | None = None,
    layer: str | None = None,
    use_raw: bool | None = None,
    batch_key: Any = None,
    mask_obs: Any = None,
    mask_var: Any = None,
    include: Iterable[Any] | None = None,
    eligibility: Eligibility = Eligibility(),  # noqa: B008 (it is frozen)
    stability: Stability | None = None,
    check_values: bool = True,
    device: str = "auto",
) -> Selection:
    """Select the informative genes of a matrix of raw counts. The data is never changed.

    Parameters
    ----------
    data
        An AnnData, a cells × genes matrix (SciPy, NumPy, `cupyx`, CuPy or Dask), or a path.
    flavor
        The ranking method: a name, or an object with options, such as `GLP(degree=2)`.
    n_top_genes
        How many genes to select.
    min_score
        Also drop the genes that score below this.
    layer, use_raw
        Where the counts are. By default, the first of `X`, `layers["counts"]` and `raw.X` that
        starts with counts. `use_raw=False` rules out `raw.X`.
    batch_key
        An `obs` column, or one label a cell. Each batch is scored apart, and the batches vote.
    mask_obs, mask_var
        The cells to use and the genes to consider: a boolean array or a column name.
    include
        Names of genes that are always selected. They count toward `n_top_genes`.
    eligibility
        Which genes are scored at all.
    stability
        Rerun the selection on draws of the cells, and report how often each gene is chosen.
    check_values
        False admits fractional counts. NaN, infinite and negative values are always refused.
    device
        `"cpu"`, `"gpu"`, or `"auto"` to compute where the data lives.
    """
    request = Request(
        *(n_top_genes, min_score, layer, use_raw, batch_key, mask_obs, mask_var, include),
        *(eligibility, stability, check_values, device),
    )
    flavors = [flavor_of(flavor)]
    with opened(data) as dataset:
        return solve(resolve(dataset, request), flavors)[0]


def highly_variable_genes(
    adata: Any,
    flavor: str | Flavor = "glp",
    *,
    subset: bool = False,
    inplace: bool = True,
    **options: Any,
) -> pd.DataFrame | None:
    """Select genes as `select` does, with the same options, and annotate them as scanpy does.

    Writes `Selection.params` to `adata.uns["hvg"]`, and these columns to `adata.var`:

    `highly_variable`, `highly_variable_rank`
        Whether the gene is selected, and its rank from 0 (NaN if it is not).
    `hvg_score`, `hvg_trend`, `hvg_eligible`
        The flavor's score and expected value (NaN if ineligible). Batches have no common trend.
    `hvg_outlier`
        For GLP without batches: the gene was left out of the refit.
    `means`, `positive_ratio`
        The mean count, and the share of cells that detect the gene.
    `highly_variable_nbatches`
        With `batch_key`: the batches that voted for the gene.
    `hvg_selection_frequency`, `hvg_eligible_frequency`, `hvg_conditional_frequency`
        With `stability`: the share of draws that selected the gene, that found it eligible, and
        that selected it among those.

    Parameters
    ----------
    subset
        Keep only the selected genes.
    inplace
        False leaves `adata` alone and returns the columns as a DataFrame.
    """
    check_option_names(options)
    if inplace and not (hasattr(adata, "var") and hasattr(adata, "uns")):
        raise ValueError(f"Only an AnnData can be annotated: use `select` for {type(adata)}.")
    if inplace and subset and adata.isbacked:
        raise ValueError(
            "A backed AnnData cannot be subset in place. Annotate it, and then take "
            "`adata[:, adata.var['highly_variable']].to_memory()`."
        )
    selection = select(adata, flavor, **options)
    genes, selected = selection.genes, selection.genes["highly_variable"].to_numpy()
    if not inplace:
        return genes[selected] if subset else genes

    annotate(adata, selection)
    if subset:
        keep_genes(adata, selected)
    return None


@contextmanager
def opened(data: Any) -> Iterator[Dataset]:
    """The data as a `Dataset`. One that is open already stays open."""
    if isinstance(data, Dataset):
        yield data
        return
    with open_dataset(data) as dataset:
        yield dataset


def solve(problem: Problem, flavors: Sequence[Flavor]) -> list[Selection]:
    """One selection a flavor, from shared passes."""
    selections: list[Selection] = []
    messages: list[str] = []
    for flavor, (outcome,) in zip(flavors, run(problem, flavors), strict=True):
        selections.append(make_selection(problem, problem.outputs[0], flavor, outcome))
        messages += cautions(flavor, selections[-1], outcome)
    for message in dict.fromkeys(messages):
        warn(message)
    return selections
