"""The page for a phone, and the data behind it."""
