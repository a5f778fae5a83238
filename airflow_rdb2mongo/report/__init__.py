"""One result, and its renderings."""
