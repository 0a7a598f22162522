"""Which hyperparameters: cross-validation, paths, tuning by gradient, and learning curves."""
