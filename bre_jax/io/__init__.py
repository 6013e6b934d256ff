"""Problems and algorithms from names and files, and results to files."""
