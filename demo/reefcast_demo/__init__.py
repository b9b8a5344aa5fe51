"""A virtual buoy, from sonde to subscriber."""
