"""Results kept between runs, so that only new or changed gene lists are judged again."""

import hashlib
import json

from . import protocol

SETTINGS = {name: value for name, value in vars(protocol).items() if name.isupper()}


class Cache:
    """One line of JSON a result. Delete the file after a change to the evaluation's own code."""

    def __init__(self, path=None):
        self.path = path
        lines = path.read_text().splitlines() if path and path.exists() else []
        self.results = dict(map(json.loads, lines))

    def get(self, inputs, compute):
        """The result of `compute()`, which must depend only on `inputs` and the protocol."""
        key = hashlib.sha256(json.dumps([SETTINGS, inputs]).encode()).hexdigest()
        if key not in self.results:
            self.results[key] = compute()
            if self.path:
                with self.path.open("a") as file:
                    print(json.dumps([key, self.results[key]]), file=file)
        return self.results[key]
