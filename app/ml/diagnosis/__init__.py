"""Why a model falls short, and what would help."""
