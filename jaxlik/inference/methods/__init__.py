"""Statistics other than the plain profile, and the tests and intervals that invert them."""
