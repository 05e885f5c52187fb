"""One file for each kind of job; `app.jobs.registry` lists them."""
