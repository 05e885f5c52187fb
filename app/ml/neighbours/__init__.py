"""The k nearest stored rows by Euclidean distance, exactly; of equally near rows, the earliest."""
