"""Summaries of the runs, which have one row for each set, list, task and number of components."""

import pandas as pd

from .gene_lists import CONTROLS


def by_set(runs, metric):
    """Methods × sets, for runs of one task, size and number of components."""
    return runs.pivot_table(metric, "method", "set", sort=False)


def complete(runs):
    """Without the methods that lack some of the sets, whose means would not be comparable."""
    return runs[runs.groupby("method")["set"].transform("nunique") == runs["set"].nunique()]


def by_size(runs, metric):
    """Methods × sizes: the mean over the sets."""
    return complete(runs).pivot_table(metric, "method", "genes", sort=False)


def competitors_sets(runs, flavors):
    """The runs on the sets that have a competitor's list."""
    theirs = runs[~runs["method"].isin([*flavors, *CONTROLS])]
    return runs[runs["set"].isin(theirs["set"])]


def leads(scores, reference):
    """From methods × sets: the reference's lead over each method, on the sets that both have.

    The sets differ far more than the methods do, so the differences are paired by set.
    """
    lead = (scores.loc[reference] - scores).drop(index=reference)
    table = {
        "sets": lead.count(axis=1),
        "mean": scores.mean(axis=1),
        "lead": lead.mean(axis=1),
        "standard error": lead.sem(axis=1),
        "sets led": (lead > 0).sum(axis=1),
    }
    return pd.DataFrame(table, lead.index)
