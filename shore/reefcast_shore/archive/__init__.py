"""What is kept ashore, in one SQLite file."""
