"""Whether a table has its genes in rows or in columns, where its names make that plain."""

import re
from collections.abc import Sequence

BARCODE = re.compile(r"[ACGT]{10}", re.IGNORECASE)
#: Ensembl, FlyBase, WormBase and Arabidopsis ids.
GENE_ID = re.compile(r"ENS[A-Z]*G\d{6}|FBgn\d{7}|WBGene\d{8}|AT[1-5CM]G\d{5}", re.IGNORECASE)
#: Symbols that nearly every list of human or mouse genes has some of, and no list of cells.
COMMON_GENE = re.compile(
    r"GAPDH|ACT[BG]1?|MALAT1|B2M|EEF1A1|FT[HL]1?|TMSB(4X|10)|HLA[-.]\w+|MT[-.](CO|ND|ATP)\d"
    r"|M?RP[LS]\d+[AL]?|(SLC|COX|S100|COL)\d*A\d+|(ZNF|ZFP|TMEM)\d+",
    re.IGNORECASE,
)
GENE_HEADING = re.compile(r"gene|feature|symbol|ensembl", re.IGNORECASE)
CELL_HEADING = re.compile(r"cell|barcode|spot", re.IGNORECASE)


def find_genes(rows: Sequence[str], columns: Sequence[str], heading: str) -> str:
    """`"rows"` or `"columns"`. The `heading` is that of the column of row names."""
    evidence = gene_evidence(rows) - gene_evidence(columns)
    if not (evidence or gene_evidence(rows)):
        evidence = bool(GENE_HEADING.search(heading)) - bool(CELL_HEADING.search(heading))
    if not evidence:
        raise ValueError(
            f"its names do not say whether the genes are its rows ({_some(rows)}) or its columns "
            f"({_some(columns)}). Pass `genes_in='rows'` or `genes_in='columns'`"
        )
    return "rows" if evidence > 0 else "columns"


def gene_evidence(names: Sequence[str]) -> int:
    """1 for names of genes, -1 for barcodes, and 0 if it is not plain."""
    if 2 * sum(BARCODE.search(name) is not None for name in names) > len(names):
        return -1
    are_ids = 2 * sum(GENE_ID.match(name) is not None for name in names) > len(names)
    return int(are_ids or len(set(filter(COMMON_GENE.fullmatch, names))) >= 3)


def _some(names: Sequence[str]) -> str:
    return ", ".join([*map(repr, names[:2]), "..."])
