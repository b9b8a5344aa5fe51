"""The work behind the buoy's commands."""
