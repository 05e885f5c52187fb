"""Upload, list and download tables."""
