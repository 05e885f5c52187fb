"""The queue, its runner, and one file for each kind of job."""
