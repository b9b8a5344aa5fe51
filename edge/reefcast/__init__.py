"""Everything that runs on the buoy."""
