"""Numerics: no web or database code."""
