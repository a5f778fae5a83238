"""When documents may be deleted."""

# A half-restored source must not empty the target: past both of these, deleting needs --allow-deletes.
_FREE_DELETES, _FREE_SHARE = 100, 0.1


def are_too_many(gone: int, total: int) -> bool:
    return gone > _FREE_DELETES and gone > _FREE_SHARE * total


def refusal(gone: int, total: int, deleted: int = 0) -> str:
    done = f"{deleted:,} were deleted before that was known" if deleted else "None was deleted"
    return (
        f"{gone:,} of its {total:,} documents no longer have a source row. {done}. "
        "If the source and the mapping are right, add --allow-deletes."
    )
