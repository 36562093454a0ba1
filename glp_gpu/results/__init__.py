"""What a run gives back: the `Selection`, its `params`, warnings and annotations."""
