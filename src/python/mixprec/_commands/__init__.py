"""`mixprec audit`, `tune` and `export`: the commands that run a model."""
