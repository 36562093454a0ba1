"""Telling genes from the other features of a matrix, by the usual columns of `var`."""

import re

import numpy as np
import pandas as pd

from glp_gpu.common.arrays import HostArray
from glp_gpu.common.families import matching
from glp_gpu.sources.base import Dataset

#: scanpy's name, and that of CellBender, under which CELLxGENE keeps biotypes.
TYPE_COLUMNS = ("feature_types", "feature_type")
GENE = re.compile(r"\s*(gene[ _.]?expression|gex|rna)\s*", re.IGNORECASE)
NO_GENE = re.compile(
    r"\s*((antibody|antigen|crispr([ _.]guide)?|multiplexing)([ _.]capture)?"
    r"|protein([ _.]expression)?|(negative[ _]control|unassigned|deprecated|genomic)[ _]"
    r"(probe|codeword|control)|custom|peaks?|adt|atac|hto|cmo|s?grna)\s*",
    re.IGNORECASE,
)
#: Biotypes, and what a missing value turns into on its way through text.
MAYBE_GENE = re.compile(
    r".*(gene|rna|coding|transcript|intron|sense|ribozyme).*|\s*(tec|<?na>?|nan|n/a|none|unknown|)\s*",
    re.IGNORECASE,
)


def other_features(dataset: Dataset) -> HostArray | None:
    """The antibodies, guides, peaks and the like. A feature of unknown type counts as a gene."""
    present, masks = dataset.columns("var"), []
    for name in TYPE_COLUMNS:
        if name in present:
            codes, types = pd.factorize(dataset.column("var", name))
            is_other, is_gene = matching(types, NO_GENE), matching(types, GENE)
            if is_gene.any():  # the column tells kinds of feature, so other names are other kinds
                is_other |= ~is_gene & ~matching(types, MAYBE_GENE)
            if is_other.any():
                masks.append(np.append(is_other, False)[codes])
    return np.logical_or.reduce(masks) if masks else None


def blanked_genes(dataset: Dataset) -> HostArray | None:
    """The genes that CELLxGENE has blanked in the normalised matrix."""
    if "feature_is_filtered" not in dataset.columns("var"):
        return None
    column = dataset.column("var", "feature_is_filtered")
    return np.asarray(column if column.dtype == bool else column.isin([True]), bool)
