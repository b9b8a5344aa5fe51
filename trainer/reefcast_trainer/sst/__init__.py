"""Sea-surface temperature from a table of predictors."""
