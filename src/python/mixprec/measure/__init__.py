"""What audits find, whichever framework ran the model. No framework is imported here."""
