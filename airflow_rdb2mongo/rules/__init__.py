"""Field rules, applied to whole columns."""
