"""Hyperparameter searches: sampled trials, pruning, and confirmation on fresh seeds."""
