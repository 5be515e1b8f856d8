"""Was this person's row used? One file for each attack."""
