"""Makes the bundled `mini` checkpoints from synthetic tables."""
