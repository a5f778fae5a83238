"""`<field>` and its rules."""

from airflow_rdb2mongo.mapping.elements import Element
from airflow_rdb2mongo.mapping.model import Check, Field
from airflow_rdb2mongo.mapping.vocabulary import CLEAN_STEPS, ELSE, TESTS

_MENDS = {"clamp": ("min", "max"), "round": ("scale",)}


def read_field(element: Element, omit_nulls: bool) -> Field:
    name = element.required("name")
    words = (element.name("clean") or "").replace(",", " ").split()
    steps = [element.one_of("clean", word, CLEAN_STEPS) for word in words]
    otherwise = element.keyword("else", ELSE)
    checks = tuple(_check(child, otherwise or "reject", element.data("default")) for child in element.children())
    if otherwise and not checks:
        element.wrong(f'else="{otherwise}" has no <check> to act on. Add one, or remove it.')
    if element.data("default") is not None and not any(check.otherwise == "default" for check in checks):
        element.wrong(
            'default= is used only with else="default". For NULLs, add <check required="true" else="default"/>.'
        )
    return Field(
        line=element.line,
        name=name,
        column=element.name("from") or name,
        omit_nulls=element.omits_nulls(omit_nulls),
        drop_micros=element.keyword("precision", ("ms",)) == "ms",
        clean=tuple(filter(None, steps)),
        checks=tuple(check for check in checks if check.tests),
    )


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
