"""Choosing settings, or an algorithm, by trying them."""
