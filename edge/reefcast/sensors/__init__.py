"""Serial instruments: one driver a module."""
