"""What to know first about a list."""

from dataclasses import dataclass

from glp_gpu.diagnostics.answer import percent
from glp_gpu.diagnostics.neighbors import Agreement
from glp_gpu.results.selection import Selection


@dataclass(frozen=True)
class Verdict:
    """How far a list can be trusted. A field is None where the data is too small to tell.

    Attributes
    ----------
    has_structure
        Whether similar cells agree on any gene more than they would in noise.
    best_score
        The highest neighbour score of any gene.
    confirmed
        The share of the list that neighbouring cells agree on.
    confirming_score
        The neighbour score from which a gene counts as confirmed.
    replication
        The share of their lists that two disjoint halves of the data have in common.
    """

    has_structure: bool | None
    best_score: float | None
    confirmed: float | None
    confirming_score: float | None
    replication: float | None

    @property
    def text(self) -> str:
        """The verdict in plain language."""
        if self.has_structure is False:
            return "No signal: the cells show no structure, so the list ranks noise."
        sentences = ["It is unclear whether the cells have structure."]
        if self.confirmed is not None:
            sentences = [
                "The cells have structure.",
                f"Neighbouring cells confirm {percent(self.confirmed)} of the list.",
            ]
        if self.replication is not None:
            shared = percent(self.replication)
            sentences.append(f"Two halves of the data share {shared} of their lists.")
        return " ".join(sentences)

    def __str__(self) -> str:
        return self.text


def verdict_on(
    selection: Selection, agreement: Agreement | None, halves: Selection | None
) -> Verdict:
    replication = None if halves is None else halves.params.get("replication")
    if agreement is None:
        return Verdict(None, None, None, None, replication)
    return Verdict(
        has_structure=agreement.has_structure,
        best_score=agreement.best,
        confirmed=agreement.confirmed_share(selection.top),
        confirming_score=agreement.noise_level,
        replication=replication,
    )
