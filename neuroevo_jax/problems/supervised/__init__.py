"""Problems that are made of rows of data."""
