"""How pipelines and archives name their files: which hold counts, and of which sample."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

ZARR_MARKERS = ("zarr.json", ".zgroup")
MATRIX_MARKET = (".mtx.gz", ".mtx")
ARCHIVES = (".tar.gz", ".tgz", ".tar", ".zip")
GZIPPED_HDF5 = (".h5ad.gz", ".h5mu.gz", ".h5.gz", ".loom.gz")
TEXT_TABLES = tuple(
    f".{kind}{packed}" for kind in ("csv", "tsv", "txt", "tab") for packed in (".gz", "")
)
#: A sample that is there in several formats is read from the first of them.
FORMATS = (
    ".h5ad",
    ".zarr",
    ".zarr.zip",
    ".h5mu",
    ".h5",
    *MATRIX_MARKET,
    ".loom",
    *ARCHIVES,
    *GZIPPED_HDF5,
)
#: Folders below the given one that are searched. Cell Ranger's `multi` goes deepest.
MAX_DEPTH = 6

#: The part of a name that a pipeline chose. What comes before it is the sample's.
PIPELINE_NAME = re.compile(
    r"""(^|[._-])(
        (sample_)?((filtered|raw)_)?(feature_bc_matrix|gene_bc_matrices(_h5|_mex)?)  # Cell Ranger
        | counts_(un)?filtered | cells_x_genes(\.\w+)?                               # kallisto
        | af_quant | quants_mat                                                      # alevin-fry
        | DGE_(un)?filtered                                                          # Parse
    )$ | [._-]?Solo\.out$ | [._-](filtered|raw)$""",
    re.VERBOSE,
)
MATRIX_NAME = re.compile(r"(^|[._-])(count_matrix|DGE|(un)?spliced|ambiguous)$|[._-]?matrix$")
PIPELINE_FOLDER = re.compile(
    r"outs|per_sample_outs|count|filtered|raw|Gene|GeneFull\w*|alevin|all-sample|all-well"
)
#: What lies beside the counts, in the same formats. A GEO series is unpacked beside its archive.
NO_COUNTS = re.compile(
    r"molecule_info|probe_bc_matrix|(peak|tf)_bc_matrix|_posterior\.h5$|^ckpt\.tar|^UniqueAndMult"
    r"|(features|genes|barcodes|metadata)\.(tsv|csv|txt)|spatial\.(tar|zip)|analysis\.tar"
    r"|^GSE\d+_RAW\.tar$|^lost\+found$"
)


@dataclass(frozen=True)
class Found:
    """One data set in a folder."""

    path: Path
    #: Empty if the name is a pipeline's alone, which makes this the data of the folder itself.
    sample: str
    #: Among a sample's data sets, the lowest wins: filtered cells before raw droplets.
    stage: int
    format_rank: int


def has_suffix(path: Path, suffixes: tuple[str, ...]) -> bool:
    return path.name.lower().endswith(suffixes)


def without_suffix(name: str) -> str:
    suffixes = [suffix for suffix in FORMATS + TEXT_TABLES if name.lower().endswith(suffix)]
    return name[: len(name) - max(map(len, suffixes), default=0)]


def is_zarr(path: Path) -> bool:
    return any((path / marker).exists() for marker in ZARR_MARKERS)


def visible_names(folder: Path) -> list[str]:
    """Without hidden files, such as the `._` twin that macOS makes of each file."""
    names = os.listdir(folder)  # noqa: PTH208 (a folder of samples is listed once for each)
    return sorted(name for name in names if not name.startswith(".") and name != "__MACOSX")


def samples_in(folder: Path) -> dict[str, Path]:
    """The file or zarr store of each sample in a folder."""
    found = _search(folder, MAX_DEPTH)
    if not found:  # Beside other counts, text tables are notes and results.
        names = [name for name in visible_names(folder) if not NO_COUNTS.search(name)]
        tables = [folder / name for name in names if name.lower().endswith(TEXT_TABLES)]
        found = _best_of_each([_describe(table) for table in tables], folder)
    return {each.sample: each.path for each in found}


def _search(folder: Path, depth: int) -> list[Found]:
    names = [name for name in visible_names(folder) if not NO_COUNTS.search(name)]
    if "per_sample_outs" in names:  # The rest is the pool of these samples.
        names = ["per_sample_outs"]
    entries = [_describe(folder / name) for name in names]
    # The folder's own data comes first: it saves searching a pipeline's working folders.
    found = [each for entry in entries if not entry.sample for each in _within(entry, depth)]
    if own := [each for each in found if not each.sample]:
        return _best_of_each(own, folder)
    found += [each for entry in entries if entry.sample for each in _within(entry, depth)]
    return _best_of_each(found, folder)


def _within(entry: Found, depth: int) -> list[Found]:
    if not entry.path.is_dir():
        return [entry] if has_suffix(entry.path, FORMATS) else []
    if is_zarr(entry.path):
        return [entry]
    inside = _search(entry.path, depth - 1) if depth else []
    # Cell Ranger 2 keeps a sample's matrix in a folder that is named after its genome.
    if (len(inside) == 1 and entry.sample) or "gene_bc_matrices" in entry.path.name:
        inside = [replace(each, sample="") for each in inside]
    return [
        replace(
            each,
            sample="_".join(filter(None, [entry.sample, each.sample])),
            stage=entry.stage or each.stage,
        )
        for each in inside
    ]


def _describe(path: Path) -> Found:
    stem = sample = without_suffix(path.name)
    if has_suffix(path, MATRIX_MARKET) and not PIPELINE_NAME.search(stem):
        sample = MATRIX_NAME.sub("", stem)
    sample = "" if PIPELINE_FOLDER.fullmatch(path.name) else PIPELINE_NAME.sub("", sample)
    pipeline_part = stem[len(sample) :]
    if re.search("raw|unfiltered", pipeline_part):
        stage = 1
    else:  # kallisto's `total` is the sum of the matrices beside it.
        stage = -1 if re.search(r"filtered|\.total", pipeline_part) else 0
    ranks = (
        rank for rank, suffix in enumerate(FORMATS + TEXT_TABLES) if has_suffix(path, (suffix,))
    )
    return Found(path, sample, stage, next(ranks, 0))


def _best_of_each(found: list[Found], folder: Path) -> list[Found]:
    by_sample = defaultdict(list)
    for each in found:
        by_sample[each.sample].append(each)
    chosen = []
    for sample in sorted(by_sample):
        rank = min((each.stage, each.format_rank) for each in by_sample[sample])
        best = [each for each in by_sample[sample] if (each.stage, each.format_rank) == rank]
        if len(best) > 1:
            names = ", ".join(str(each.path.relative_to(folder)) for each in best)
            raise ValueError(
                f"{folder} holds several matrices of one sample ({names}). Give the path of one"
            )
        chosen += best
    return chosen
