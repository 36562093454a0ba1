"""`explain`, and genes by symbol, pattern and family."""

import re

import numpy as np
import pandas as pd
import pytest

import glp_gpu as glp
from tests.support import assert_same


def assert_agrees(selection, options):
    genes, told = selection.genes, selection.explain(selection.genes.index[::-1])[::-1]
    pd.testing.assert_frame_equal(told, selection.explain(), check_index_type=False)
    verdict = told["reason"].str.split(":").str[0]
    selected, eligible = genes["highly_variable"].to_numpy(), genes["hvg_eligible"].to_numpy()
    forced = genes.index.isin(options.get("include", []))
    np.testing.assert_array_equal(told["selected"], selected)
    np.testing.assert_array_equal(verdict == "selected", selected)
    np.testing.assert_array_equal(verdict == "ineligible", ~eligible & ~forced)
    np.testing.assert_array_equal(told["score"], genes["hvg_score"])
    assert sorted(told["rank"][eligible]) == list(range(eligible.sum()))
    assert told["rank"][~eligible].isna().all()
    assert told["rank"].iloc[selection.top].dropna().is_monotonic_increasing
    rank, n_top = told["rank"], options["n_top_genes"]
    assert (rank[verdict == "below the cut"] >= n_top).all()
    assert (rank[(verdict == "dropped") & ~forced] < n_top).all()
    if "min_score" in options:
        low = told["reason"].str.contains("min_score")
        np.testing.assert_array_equal(
            low, (rank < n_top) & (told["score"] < options["min_score"]) & ~forced
        )
    if "stability" in options:
        infrequent = told["reason"].str.contains("min_frequency")
        assert infrequent.any()
        assert (told["selection_frequency"][infrequent] < 0.5).all()
    elif "batch_key" not in options:
        assert (told["cut_score"] == told["score"][selected & ~forced].min()).all()


@pytest.mark.parametrize("name", ["simulated", "pbmc3k"])
@pytest.mark.parametrize(
    "uses",
    ["", "mask", "batch", "include score", "frequency", "mask batch include score frequency"],
)
def test_it_agrees_with_the_table_for_every_gene(adata, real_data, rng, name, uses):
    adata = adata if name == "simulated" else real_data(name)
    choices = {
        "mask": {
            "mask_obs": rng.random(adata.n_obs) < 0.8,
            "mask_var": rng.random(adata.n_vars) < 0.9,
        },
        "batch": {"batch_key": np.arange(adata.n_obs) % 3},
        "include": {"include": list(adata.var_names[adata.X.getnnz(axis=0) > 30][:9])},
        "score": {"min_score": 2.0},
        "frequency": {"stability": glp.Stability(6, min_frequency=0.5)},
    }
    options = {"n_top_genes": adata.n_vars // 12}
    for key in uses.split():
        options |= choices[key]
    assert_agrees(glp.select(adata, **options), options)


def test_each_reason(adata):
    adata.var["symbol"] = adata.var_names.str.upper()
    adata.var["feature_types"] = ["Antibody Capture"] + ["Gene Expression"] * 699
    adata.var["feature_is_filtered"] = np.arange(700) == 1
    rare = adata.var_names[4:][adata.X.getnnz(axis=0)[4:] < 3][0]
    options = {"mask_var": np.arange(700) != 2, "exclude": "GENE3", "gene_symbols": "symbol"}
    selection = glp.select(adata, n_top_genes=40, batch_key="donor", **options)
    asked = ["gene0", "gene1", "gene2", "GENE3", rare, "CD3D", selection.names[0].upper()]
    told = selection.explain(asked)
    assert list(told.index) == asked
    words = [
        "feature type",
        "filtered",
        "mask_var",
        "exclude",
        "too few",
        "not in the data",
        "selected",
    ]
    assert all(word in reason for word, reason in zip(words, told["reason"], strict=True))
    assert told["rank in donor2"].iloc[-1] == selection.batch_ranks["donor2"].iloc[selection.top[0]]
    assert glp.select(adata, n_top_genes=40).batch_ranks is None


@pytest.mark.parametrize(
    ("family", "members", "others"),
    [
        ("MITOCHONDRIAL", "MT-CO1 MT-ND4L mt-Cytb MT.ATP6", "MT2A MTOR Mt1 MTRNR2L8"),
        (
            "RIBOSOMAL",
            "RPL13A RPS27L RPLP0 RPSA Rpl36al Rps3a1 RPL21P16",
            "RPS6KA1 RPS19BP1 RPA1 MRPL3",
        ),
        ("HEMOGLOBIN", "HBB HBA2 HBG1 Hba-a1 Hbb-bs Hbq1b", "HBEGF HBP1 HBS1L"),
        (
            "IMMUNE_RECEPTOR",
            "IGHV3-23 TRBV20-1 Igkv1-110 TRAJ33 IGHD3-10",
            "IGHD IGKC TRAC TRAF1 IGJ TRDC",
        ),
        ("SEX_LINKED", "XIST Xist RPS4Y1 Eif2s3y DDX3Y", "DDX3X RPS4X ZFYVE1"),
    ],
)
def test_families(family, members, others):
    found = glp.Family[family].members(pd.Index([*members.split(), *others.split(), None]))
    assert found.tolist() == [True] * len(members.split()) + [False] * (len(others.split()) + 1)


def test_exclude_by_name_symbol_pattern_and_family(adata):
    best = glp.select(adata, n_top_genes=40).top
    symbols = adata.var_names.str.upper().to_numpy(object, copy=True)
    symbols[best[:5]] = ["MT-CO1", "MT-ND1", "RPL3", "XIST", None]
    adata.var["feature_name"] = pd.Categorical(symbols)
    exclude = ["XIST", "MT-*", glp.Family.RIBOSOMAL, adata.var_names[best[4]]]
    selection = glp.select(adata, n_top_genes=40, exclude=iter(exclude), stability=True)
    allowed = ~np.isin(np.arange(700), best[:5])
    assert_same(
        selection, glp.select(adata, n_top_genes=40, mask_var=allowed, stability=glp.Stability())
    )
    assert selection.params["n_excluded"] == 5
    assert selection.genes["gene_symbol"].iloc[best[0]] == "MT-CO1"
    assert_same(eval(selection.params["call"], {"glp": glp, "data": adata}), selection)
    assert best[0] in glp.select(adata, n_top_genes=40, exclude="MT-*", include=["MT-CO1"]).top
    glp.highly_variable_genes(adata, n_top_genes=40, exclude=exclude)
    assert "gene_symbol" not in adata.var


@pytest.mark.parametrize(
    ("entry", "hint"),
    [
        ("GENE1*", "Case matters.*'gene1'"),
        ("^gene", "of the shell"),
        (glp.Family.SEX_LINKED, "gene_symbols"),
    ],
)
def test_what_matches_nothing_is_warned_of(adata, entry, hint):
    with pytest.warns(UserWarning, match=f"no gene matches.*{hint}"):
        glp.select(adata, n_top_genes=40, exclude=["gene2", entry])


def test_bad_exclusions(adata):
    with pytest.raises(ValueError, match="A mask is `mask_var`"):
        glp.select(adata, exclude=np.ones(700, bool))
    with pytest.raises(ValueError, match="`exclude` must be names, patterns and families"):
        glp.select(adata, exclude=[re.compile("MT-")])
    nested = glp.select(adata, n_top_genes=40, exclude=[["gene1", np.nan], pd.Index(["gene2"])])
    assert nested.params["exclude"] == ["gene1", "gene2"]
    with pytest.raises(ValueError, match="share 1 genes, such as 'gene2'"):
        glp.select(adata, exclude=["gene2"], include=["gene2"])


def test_replication_by_length_is_that_of_shorter_selections(adata):
    def params(n):
        return glp.select(adata, n_top_genes=n, stability=glp.Stability(6)).params

    curve = params(30)["replication_by_length"]
    assert list(curve) == ["20", "50", "100", "200", "500"]
    assert [curve[str(n)] for n in (20, 200)] == [params(n)["replication"] for n in (20, 200)]
