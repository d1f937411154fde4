"""Reading the tables that users keep their data in."""
