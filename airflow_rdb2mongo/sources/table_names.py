"""What a source and the advisor both say of a table by its name."""

# Before a PostgreSQL table's name: its own rows, without those of the tables that inherit from it.
ONLY = "ONLY "


def without_only(name: str) -> str:
    return name.removeprefix(ONLY)


def no_columns(name: str) -> str:
    """The reason that `Source.catalog` gives for leaving out such a table."""
    return f'"{without_only(name)}" has no columns, so it has no values to migrate. Take it out of the mapping.'
