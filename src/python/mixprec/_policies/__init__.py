"""Policies as values, the process policy and scopes. `mixprec` exports their names."""
