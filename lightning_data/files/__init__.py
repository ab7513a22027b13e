"""Reading files wherever they are, downloading them, and writing the package's own."""
