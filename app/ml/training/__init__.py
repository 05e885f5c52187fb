"""From a request and its tables to a scored model."""
