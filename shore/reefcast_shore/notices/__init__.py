"""Telling people: what to say, to whom, and by which service."""
