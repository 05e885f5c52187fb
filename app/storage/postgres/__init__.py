"""PostgreSQL, which hosts share. It is imported only when FITSERVE_DATABASE_URL is set."""
