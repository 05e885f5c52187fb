"""Feed-forward networks: their layers, and the ways to train them."""
