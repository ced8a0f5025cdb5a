"""Language datasets: the file format, collection, import and the built-in datasets."""
