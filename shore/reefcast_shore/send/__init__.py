"""`reefcast key` and `reefcast send`. `watch` imports none of this, and never has the private key."""
