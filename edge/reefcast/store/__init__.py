"""The buoy's record and outbox."""
