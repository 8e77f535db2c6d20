"""Every family, by name and in sets. jaxlik was tuned on "textbook" and "development", and not on "held-out"."""

from benchmarks.awkward.families import development, textbook

SETS = {"textbook": textbook.FAMILIES, "development": development.FAMILIES}
FAMILIES = {family.name: family for families in SETS.values() for family in families}
