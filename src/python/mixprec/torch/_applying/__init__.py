"""Running a model under a policy."""
