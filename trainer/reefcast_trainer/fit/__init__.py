"""From an hourly record to fitted models."""
