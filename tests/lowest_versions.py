"""Print the lowest version that `pyproject.toml` allows of each dependency, as pip takes them."""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
for requirement in (*project["dependencies"], *extras["dask"], *extras["emulator"]):
    print(requirement.replace(">=", "=="))
