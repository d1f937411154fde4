"""Files: their format, its migrations, and writing them safely."""
