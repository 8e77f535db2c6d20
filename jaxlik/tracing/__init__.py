"""Read a user's function into a program, and analyse it. The only package that looks inside jaxprs."""
