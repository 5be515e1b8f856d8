"""Jobs: where they run, how they resume, and their progress."""
