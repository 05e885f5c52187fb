"""A model from outside must be safe to run before it is run.

Kernels and SciPy's sparse routines check no index, and what NumPy refuses would fail some later
request. So every stored array has a rule here, as has each count that sets the length of a loop.
"""
