"""Data as users hold it → the arrays that an objective reads."""
