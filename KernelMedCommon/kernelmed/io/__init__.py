"""Reading and writing images, tables and results."""
