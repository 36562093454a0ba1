"""`select`, `select_by` and `highly_variable_genes`."""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd

from glp_gpu.common.families import Family
from glp_gpu.flavors import Flavor, flavor_of
from glp_gpu.flavors.scanpy_keywords import adopt_keywords
from glp_gpu.options import Eligibility, Stability
from glp_gpu.results.annotation import annotate
from glp_gpu.results.selection import Selection
from glp_gpu.sources import Dataset
from glp_gpu.sources.anndata_internals import keep_genes
from glp_gpu.sources.inputs import open_data
from glp_gpu.sources.matrices import is_instance
from glp_gpu.workflow.problem import Request, check_option_names, resolve
from glp_gpu.workflow.solving import solve, solve_each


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
    exclude: Iterable[Any] | Family | None = None,
    gene_symbols: str | None = None,
    measured: Any = None,
    eligibility: Eligibility = Eligibility(),  # noqa: B008 (it is frozen)
    stability: Stability | bool | None = None,
    check_values: bool = True,
    device: str = "auto",
    genes_in: str | None = None,
) -> Selection:
    """Select the informative genes of a matrix of raw counts. The data is never changed.

    Parameters
    ----------
    data
        An AnnData, a cells × genes matrix (SciPy, NumPy, `cupyx`, CuPy or Dask), or a path. Or
        the parts of an atlas: a list, dict or glob of those, or an `AnnCollection`.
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
        An `obs` column, several, or one label a cell. Each batch is scored apart, and the batches
        vote. Data in parts has the column `"part"`.
    mask_obs, mask_var
        The cells to use and the genes to consider: a boolean array, a boolean column's name,
        `"COLUMN=VALUE"` (with commas between several values), or a list of conditions.
    include
        Names or symbols of genes that are always selected. They count toward `n_top_genes`.
    exclude
        Genes that are ineligible: names, symbols, patterns such as `"MT-*"`, or a `Family`.
    gene_symbols
        The `var` column of symbols. By default `feature_name` or `gene_symbols`, if there is one.
    measured
        For a matrix that was joined from batches with different genes: a boolean DataFrame of
        genes × batches, or its key in `varm`. An unmeasured gene is missing there, and not zero.
    eligibility
        Which genes are scored at all.
    stability
        Rerun the selection on draws of the cells, and report how often each gene is chosen. True
        is `Stability()`.
    check_values
        False admits fractional counts. NaN, infinite and negative values are always refused.
    device
        `"cpu"`, `"gpu"`, or `"auto"` to compute where the data lives.
    genes_in
        `"rows"` or `"columns"`, for a text table whose names do not tell.
    """
    request = Request(
        n_top_genes=n_top_genes,
        min_score=min_score,
        layer=layer,
        use_raw=use_raw,
        batch_key=batch_key,
        mask_obs=mask_obs,
        mask_var=mask_var,
        include=include,
        exclude=exclude,
        gene_symbols=gene_symbols,
        measured=measured,
        eligibility=eligibility,
        stability=Stability.of(stability),
        check_values=check_values,
        device=device,
        genes_in=genes_in,
    )
    flavors = [flavor_of(flavor)]
    with opened(data, genes_in) as dataset:
        return solve(dataset, resolve(dataset, request), flavors)[0]


def select_by(
    data: Any, groupby: Any, flavor: str | Flavor = "glp", **options: Any
) -> dict[Hashable, Selection]:
    """Select genes within each cell type or lineage, from one pass over the matrix.

    `groupby` is an `obs` column, several, or one label a cell. The options are those of `select`,
    and each label's selection is what a `mask_obs` of its cells gives. A group that cannot be
    scored is named in a warning and left out, and so are cells without a label.
    """
    check_option_names(options)
    if groupby is None:
        raise ValueError("`groupby` must be an `obs` column, or one label a cell.")
    request, method = Request(**options), flavor_of(flavor)
    with opened(data, request.genes_in) as dataset:
        return solve_each(dataset, resolve(dataset, request, groupby), method, groupby)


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
    `highly_variable_nbatches`, `highly_variable_intersection`
        With `batch_key`: the batches, or pools of small ones, that voted for the gene, and whether
        all did.
    `dispersions`, `dispersions_norm`, `variances`, `variances_norm`, `residual_variances`
        For the flavors that scanpy has: what it writes under these names.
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
    flavor, options = adopt_keywords(flavor, options, subset=subset, inplace=inplace)
    check_option_names(options)
    if inplace and not is_instance(adata, "anndata", "AnnData"):
        raise ValueError(
            f"Only an AnnData can be annotated: use `select` for {type(adata)}, or pass one "
            "modality of a MuData."
        )
    if inplace and adata.isbacked and adata.is_view:
        raise ValueError(
            "A view of a backed AnnData cannot be annotated. Annotate the whole with `mask_obs` "
            "and `mask_var`, or pass `inplace=False`."
        )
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
def opened(data: Any, genes_in: str | None = None) -> Iterator[Dataset]:
    """The data as a `Dataset`. One that is open already stays open."""
    if isinstance(data, Dataset):
        yield data
        return
    with open_data(data, genes_in) as dataset:
        yield dataset
