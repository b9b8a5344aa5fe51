"""Warnings from observations and from the forecast."""
