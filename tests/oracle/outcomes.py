"""What can become of a row, from best to worst."""

OUTCOMES = MIGRATED, SET_ASIDE, LEFT_OUT, UNREFERENCED = "migrated", "set_aside", "left_out", "unreferenced"


def best(*outcomes):
    return min(outcomes, key=OUTCOMES.index)


def worst(*outcomes):
    return max(outcomes, key=OUTCOMES.index)
