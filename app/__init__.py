"""fitserve: classical machine learning as a REST service."""
