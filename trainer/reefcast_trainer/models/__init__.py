"""What a model is made of. Fitting and compiling both build on it."""
