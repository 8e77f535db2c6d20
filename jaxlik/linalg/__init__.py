"""Arrays and Hessians, with the lanes on the last axis, on NumPy and JAX alike."""
