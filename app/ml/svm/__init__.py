"""Support vector machines: kernels, three exact solvers, and the training that uses them."""
