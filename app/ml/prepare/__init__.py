"""Typed table to matrix, fitted on training rows and stored with the model."""
