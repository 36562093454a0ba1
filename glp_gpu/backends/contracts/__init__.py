"""What each family of primitives takes and gives. mypy holds both twins to these."""
