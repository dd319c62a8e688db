"""What PyTorch keeps outside a model: its flags, its autocast state and its devices."""
