"""What is in a dataset, and what a loader would make of it."""
