"""What `import reefcast` offers a scientist. The commands call these too."""
