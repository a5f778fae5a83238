"""Read a `<field>` element and its rules."""

from airflow_rdb2mongo.mapping.elements import Element
from airflow_rdb2mongo.mapping.model import Check, Field, Refers
from airflow_rdb2mongo.mapping.style import Style
from airflow_rdb2mongo.mapping.vocabulary import CLEAN_STEPS, ELSE, TESTS, TYPES

_COMPUTED = {"merge", "calc", "split"}
_MENDS = {"clamp": ("min", "max"), "round": ("scale",)}
_ESCAPES = {r"\t": "&#9;", r"\n": "&#10;", r"\r\n": "&#13;&#10;"}


def read_field(element: Element, omit_nulls: bool, style: Style) -> Field:
    name, children = element.required("name"), element.children()
    words = (element.name("clean") or "").replace(",", " ").split()
    steps = [element.one_of("clean", word, CLEAN_STEPS) for word in words]
    otherwise, default = element.keyword("else", ELSE) or "reject", element.data("default")
    checks = [_check(child, otherwise, default) for child in children if child.tag == "check"]
    field = Field(
        line=element.line,
        name=name,
        column=element.name("from") or name,
        omit_nulls=element.omits_nulls(omit_nulls),
        drop_micros=element.drops_micros(style.drop_micros),
        merge=element.data("merge"),
        calc=element.sql("calc"),
        split=element.data("split") or None,
        part=element.number("part", least=1) if element.data("split") else None,
        clean=tuple(filter(None, steps)),
        replacements=_replacements([child for child in children if child.tag == "replace"]),
        type=element.keyword("type", TYPES),
        format=element.name("format"),
        # A value that did not convert cannot be clamped or rounded.
        otherwise="reject" if otherwise in _MENDS or (otherwise == "default" and default is None) else otherwise,
        default=default,
        checks=tuple(check for check in checks if check.tests),
        encodings=tuple(name.lower() for name in element.names("encoding")),
        is_named=bool(set(element.xml.attrib) & {"from", "merge", "calc", "part"}),
        timezone=element.timezone(),
        refers=_refers(element, otherwise, default),
    )
    for problem in _contradictions(element, field, otherwise, checks, style):
        element.wrong(problem)
    return field


def _refers(element: Element, otherwise: str, default: str | None) -> Refers | None:
    acts = "else" in element.xml.attrib and otherwise not in _MENDS and (otherwise != "default" or default is not None)
    collection = element.name("refers")
    if not collection or set(element.xml.attrib) & _COMPUTED:  # That is reported as a contradiction.
        return None
    return Refers(collection, element.name("on"), otherwise if acts else None)


def _contradictions(element: Element, field: Field, otherwise: str, checks: list[Check], style: Style) -> list[str]:
    given = set(element.xml.attrib)
    converts = bool(given & {"type", "encoding", "refers"}) or field.is_added or style.booleans
    can_fail = bool(checks) or (otherwise not in _MENDS and converts)
    split = element.data("split")
    problems = {
        "A <field> takes only one of from, merge and calc.": len(given & {"from", "merge", "calc"}) > 1,
        "part= goes with from= and split=, not with merge or calc.": "part" in given
        and bool(given & {"merge", "calc"}),
        "encoding= goes on a <field> of the column itself. A merge, calc or part then uses that field's text.": (
            "encoding" in given and field.is_added
        ),
        "refers= goes on a <field> of one column, without merge, calc or split.": "refers" in given
        and bool(given & _COMPUTED),
        'on= goes with refers="...".': "on" in given and "refers" not in given,
        'part= needs split="...".': "part" in given and split is None,
        "split= is empty. Give it the text that separates the parts.": split == "",
        f'XML has no backslash escapes. Write split="{_ESCAPES.get(split or "")}".': split in _ESCAPES,
        'format= goes with type="date".': "format" in given and field.type != "date",
        f'else="{otherwise}" has no <check> to act on. Add one, or remove it.': "else" in given and not can_fail,
        'else="default" needs default="...".': otherwise == "default" and field.default is None and not checks,
        'default= is used only with else="default". For NULLs, add <check required="true" else="default"/>.': (
            field.default is not None and "default" not in (otherwise, *(check.otherwise for check in checks))
        ),
    }
    return [problem for problem, applies in problems.items() if applies]


def _replacements(elements: list[Element]) -> tuple[tuple[str, str | None], ...]:
    pairs: dict[str, str | None] = {}
    for element in elements:
        element.children()
        old, new = element.data("old"), element.data("new")
        if old is None or (new is None) != element.flag("null"):
            element.wrong('<replace> needs old="...", and either new="..." or null="true".')
        elif old in pairs:
            element.wrong(f'old="{old}" is already replaced. Remove one of the two.')
        else:
            pairs[old] = new
    return tuple(pairs.items())


def _check(element: Element, otherwise: str, default: str | None) -> Check:
    element.children()
    tests = {test: text for test in TESTS if (text := _test(element, test)) is not None}
    if not set(element.xml.attrib) - {"else", "default"}:
        element.wrong(f"<check> tests nothing. Give it one of {', '.join(TESTS)}.")
    otherwise = element.keyword("else", ELSE) or otherwise
    if element.data("default") is not None:
        default = element.data("default")
        if otherwise != "default":
            element.wrong('default= is used only with else="default". Add that, or remove it.')
    if otherwise == "default" and default is None:
        element.wrong('else="default" needs default="...".')
        otherwise = "reject"
    if otherwise in _MENDS and set(tests) - set(_MENDS[otherwise]):
        mended = " and ".join(_MENDS[otherwise])
        element.wrong(f'else="{otherwise}" mends only {mended}. Put the other tests in a <check> with its own else.')
        otherwise = "reject"
    return Check(element.line, tuple(tests.items()), otherwise, default)


def _test(element: Element, test: str) -> str | None:
    if test == "regex":
        return element.data(test)
    if test == "required":
        return "true" if element.flag(test) else None
    if test in ("min-length", "max-length", "scale"):
        number = element.number(test, least=0)
        return None if number is None else str(number)
    return element.name(test)
