"""Reading text in images over HTTP, and scoring a reader on labelled images."""
