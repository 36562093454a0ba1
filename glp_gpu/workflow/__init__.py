"""From the user's arguments to each flavor's tally: the problem, the run, the vote and the cut."""
