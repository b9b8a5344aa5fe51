"""From what an instrument said to flagged readings and hourly values."""
