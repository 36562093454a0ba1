"""The options of a selection, also of one that was read back from an AnnData."""

from dataclasses import fields
from typing import Any

from glp_gpu.flavors import Flavor
from glp_gpu.options import Eligibility
from glp_gpu.results.selection import Selection
from glp_gpu.workflow.params import FINGERPRINT
from glp_gpu.workflow.problem import Request


def options_of(selection: Selection) -> dict[str, Any]:
    """The arguments of `select` that repeat a selection, without its draws."""
    if selection.options:
        return selection.options | {"stability": None}
    params = selection.params
    # The file may have moved to another machine, and the counts from X to a layer or to `raw`.
    left_out = {"stability", "device"} | ({"use_raw"} if params["matrix"] == "X" else set())
    names = [field.name for field in fields(Request) if field.name not in left_out]
    options = {name: params[name] for name in names if name in params}
    flavor_options = params.get("flavor_options", {})
    for name, value in (options | flavor_options).items():
        if isinstance(value, str) and FINGERPRINT.fullmatch(value):
            raise ValueError(
                f"The selection cannot be repeated from `uns`, which holds only a hash of `{name}` "
                f"({value}). Make it again with `glp.select`, and pass that `Selection`."
            )
    return options | {
        "flavor": Flavor.named(params["flavor"])(**flavor_options),
        "eligibility": Eligibility(**params["eligibility"]),
    }
