"""From logger exports to an hourly record."""
