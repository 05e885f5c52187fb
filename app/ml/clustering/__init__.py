"""What k-means and hierarchical clustering are built from."""
