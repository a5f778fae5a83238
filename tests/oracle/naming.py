"""`names`, on one name."""


def listed(text):
    return [name.strip() for name in text.split(",")] if text else []


def words(name):
    found = [""]
    for before, letter, after in zip(" " + name, name, name[1:] + " ", strict=False):
        if not letter.isalnum():
            found.append("")
        elif letter.isupper() and (before.islower() or before.isdigit() or (before.isupper() and after.islower())):
            found.append(letter)
        else:
            found[-1] += letter
    return [word.lower() for word in found if word]


def recased(name, style):
    if style == "keep" or name == "_id" or not words(name):
        return name
    if style == "snake":
        return "_".join(words(name))
    first, *rest = words(name)
    return (first if style == "camel" else first.capitalize()) + "".join(word.capitalize() for word in rest)


def micros_suffix(settings):
    """None where microseconds are dropped."""
    if settings["precision"] == "ms":
        return None
    return "Micros" if settings["names"] in ("camel", "pascal") else "_micros"
