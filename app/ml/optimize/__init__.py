"""Losses, objectives and solvers."""
