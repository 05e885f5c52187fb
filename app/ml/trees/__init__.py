"""One histogram tree builder, shared by single trees, forests and boosting."""
