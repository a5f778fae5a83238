"""PostgreSQL's ONLY before a table's name, and the refusal of a table without columns."""

# Before a PostgreSQL table's name: its own rows, without those of the tables that inherit from it.
ONLY = "ONLY "


def without_only(name: str) -> str:
    return name.removeprefix(ONLY)


def no_columns(name: str) -> str:
    """The reason that `Source.catalog` gives for leaving out such a table."""
    return f'"{without_only(name)}" has no columns, so it has no values to migrate. Take it out of the mapping.'
