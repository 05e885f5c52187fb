"""Photo OCR: a reader of three learned stages, trained on text that it draws from fonts."""
