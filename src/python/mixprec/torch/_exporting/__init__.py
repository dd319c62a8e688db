"""Handing a model and its policy to the libraries that have kernels for recipes."""
