"""What each stage's outputs are made from, and whether that has changed."""
