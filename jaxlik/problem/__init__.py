"""A model bound to its data, with its starts and targets: what the interface hands to inference."""
