"""Joint regions of two targets."""
