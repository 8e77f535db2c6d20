"""A maximum and its status."""
