"""Hindcasts, benchmarks and reports."""
