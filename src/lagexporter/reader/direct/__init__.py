"""Group calls in batches, over a small connection of our own to each broker. Child process only."""
