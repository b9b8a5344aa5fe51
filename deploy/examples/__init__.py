"""Example configurations, installed as package data for `reefcast init`."""
