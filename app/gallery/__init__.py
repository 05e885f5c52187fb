"""Which plots a dataset, model or job has, and the numbers behind each."""
