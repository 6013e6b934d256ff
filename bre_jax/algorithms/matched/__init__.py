"""Arms that are compared pair by pair, on the items or within the blocks that they share."""
