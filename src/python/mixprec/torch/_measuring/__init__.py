"""audit and tune."""
