"""One module or package for each operation."""
