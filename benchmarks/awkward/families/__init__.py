"""Every family, by name and in sets. jaxlik was tuned on "textbook" and "development", and not on "held-out"."""

from benchmarks.awkward.families import curves, development, distributions, textbook

SETS = {
    "textbook": textbook.FAMILIES,
    "development": development.FAMILIES,
    "held-out": curves.FAMILIES + distributions.FAMILIES,
}
FAMILIES = {family.name: family for families in SETS.values() for family in families}
