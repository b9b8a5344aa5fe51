"""Synthetic water, virtual instruments and a fast clock."""
