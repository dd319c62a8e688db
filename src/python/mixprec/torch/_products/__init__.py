"""The ops that multiply and add, and how each is made of products of matrices."""
