"""The plain profile likelihood: its points, its curves and the ends of its intervals."""
