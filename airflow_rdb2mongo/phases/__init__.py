"""The six phases, each a function of one chunk."""
