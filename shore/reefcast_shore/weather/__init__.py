"""Weather forecasts for the buoys, and past weather for training."""
