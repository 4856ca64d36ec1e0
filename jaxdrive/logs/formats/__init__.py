"""One module for each file format, imported only when such a file is opened."""
