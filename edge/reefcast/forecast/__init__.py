"""From 48 hourly values to 24 forecast ones."""
