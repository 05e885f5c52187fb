"""A table-by-table copy of an installation, for any database and any store."""
