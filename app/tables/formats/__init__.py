"""One reader per format. Each gives raw columns, and leaves their types to the tidy step."""
