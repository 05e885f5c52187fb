"""One file for each algorithm; `app.ml.registry` lists them."""
