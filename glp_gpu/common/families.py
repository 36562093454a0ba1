"""Families of genes that vary for reasons other than cell type, by their human or mouse symbols."""

import re
from enum import Enum
from itertools import repeat

import numpy as np
import pandas as pd

from glp_gpu.common.arrays import HostArray


class Family(Enum):
    """For `exclude`. Each value is a regular expression for a whole symbol, in either case."""

    #: Encoded by the mitochondrial genome.
    MITOCHONDRIAL = r"MT[-.].+"
    #: The cytosolic ribosome's proteins and their pseudogenes, but not the kinases RPS6K….
    RIBOSOMAL = r"(RP[LS]\d+(A|AL|L|X|Y|RT)?\d?|RPLP\d|RPSA)(P\d+|[-.]PS\d*)?"
    HEMOGLOBIN = r"HB[ABDEGMQZ]\d?[AB]?([-.]\w+)?"
    #: The V, D and J segments of B- and T-cell receptors, but not their constant regions.
    IMMUNE_RECEPTOR = r"IG[HKL]V[\dI].*|TR[ABDG]V(\d.*|[AB])|(IG[HKL]J|TR[ABDG]J|IGHD|TR[BD]D)\d.*"
    #: XIST and its antisense, and the genes of the Y chromosome that most tissues express.
    SEX_LINKED = (
        r"XIST|TSIX|RPS4Y\d|DDX3Y|EIF1AY|EIF2S3Y|KDM5D|UTY|USP9Y|UBA1Y|ZFY\d?|NLGN4Y|TMSB4Y|PRKY"
        r"|TXLNGY|TBL1Y|PCDH11Y|SRY|AMELY|TTTY\d+[A-C]?|LINC00278"
    )

    def members(self, names: pd.Index) -> HostArray:
        return matching(names, re.compile(self.value, re.IGNORECASE))


def matching(names: pd.Index, pattern: re.Pattern[str]) -> HostArray:
    """A mask of the names that match as a whole. A missing name matches nothing."""
    texts = names.to_numpy(object)
    is_text = np.fromiter(map(isinstance, texts, repeat(str)), bool, len(texts))
    is_text[is_text] = np.fromiter(map(bool, map(pattern.fullmatch, texts[is_text])), bool)
    return is_text
