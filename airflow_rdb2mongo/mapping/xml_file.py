"""Parse a mapping file as XML. lxml alone decides the encoding, and loads no other file."""

from pathlib import Path

from lxml import etree

from airflow_rdb2mongo.errors import MappingError, Mistake
from airflow_rdb2mongo.mapping import vocabulary
from airflow_rdb2mongo.mapping.elements import Element

_LESS_THAN = "A bare < is not allowed here. Write it as &lt;"
_AMPERSAND = "A bare & is not allowed here. Write it as &amp;"
_ENCODING = (
    "The file is not in the encoding that it declares (UTF-8, if none). Save it as UTF-8, or start it "
    'with the right <?xml version="1.0" encoding="GBK"?>.'
)
# By libxml2's name for the error.
_CURES = {
    "ERR_LT_IN_ATTRIBUTE": _LESS_THAN,
    "ERR_NAME_REQUIRED": f"{_LESS_THAN}, and a bare & as &amp;",
    "ERR_ENTITYREF_SEMICOL_MISSING": _AMPERSAND,
    "ERR_ENTITYREF_NO_NAME": _AMPERSAND,
    "ERR_UNDECLARED_ENTITY": "XML has only &lt; &gt; &amp; &quot; and &apos;. Write the character itself.",
    "ERR_INVALID_ENCODING": _ENCODING,
    "ERR_XMLDECL_NOT_FINISHED": _ENCODING,
    "ERR_INVALID_CHAR": _ENCODING,
    "ERR_UNSUPPORTED_ENCODING": "Save the file as UTF-8.",
    "ERR_ATTRIBUTE_NOT_STARTED": "Put the value in straight quotes.",
    "ERR_RESERVED_XML_NAME": "Nothing may come before <?xml ...?>, not even a blank line.",
    "ERR_DOCUMENT_EMPTY": "A mapping starts with <ETL>.",
    "ERR_RESOURCE_LIMIT": f"Tables may be nested {vocabulary.MAX_DEPTH} deep at most.",
}


def read_root(path: Path) -> Element:
    def refuse(message: str, line: int = 0) -> MappingError:
        return MappingError([Mistake(str(path), line, message)])

    try:
        with path.open("rb") as file:
            data = file.read(vocabulary.MAX_BYTES + 1)
    except OSError as error:
        raise refuse(f"Cannot read the mapping: {error.strerror}.") from None
    if len(data) > vocabulary.MAX_BYTES:
        raise refuse(f"A mapping may be {vocabulary.MAX_BYTES >> 20} MiB at most. Split it into several files.")
    # Recovery is only for finding further mistakes: a file that needed it is always refused.
    parser = etree.XMLParser(
        recover=True, resolve_entities=False, load_dtd=False, no_network=True, remove_comments=True, remove_pis=True
    )
    try:
        xml = etree.fromstring(data, parser)
    except etree.XMLSyntaxError:
        xml = None
    if xml is not None and xml.getroottree().docinfo.doctype:
        raise refuse("A mapping may not have a <!DOCTYPE>: DTDs and entities are never loaded. Remove it.", 1)
    if mistakes := _syntax_mistakes(str(path), parser):
        raise MappingError(mistakes + ([] if xml is None else _misspellings(str(path), xml, mistakes)))
    if xml is None:
        raise refuse("The file is empty. A mapping starts with <ETL>.")
    _normalise(xml)
    root = Element(xml, str(path), [])
    if root.tag != "ETL":
        raise refuse(f"The root element must be <ETL>, not <{root.tag}>.", root.line)
    root.check_attribute_names()
    return root


def _syntax_mistakes(file: str, parser: etree.XMLParser) -> list[Mistake]:
    """The first error, and any later one with a known cause. The rest are its consequences."""
    by_line: dict[int, Mistake] = {}
    for error in parser.error_log.filter_from_errors():
        if not by_line or error.type_name in _CURES:
            message = f"This is not well-formed XML ({error.message.strip()}). {_CURES.get(error.type_name, '')}"
            by_line.setdefault(error.line, Mistake(file, error.line, message.strip()))
    return list(by_line.values())


def _misspellings(file: str, xml: etree._Element, known: list[Mistake]) -> list[Mistake]:
    """A recovered tree may have the wrong shape, but the names of its attributes can be trusted."""
    found: list[Mistake] = []
    if not any(_ENCODING in mistake.message for mistake in known):
        _normalise(xml)
        for element in xml.iter(*vocabulary.ATTRIBUTES):
            Element(element, file, found).check_attribute_names()
    return found


def _normalise(root: etree._Element) -> None:
    """Our own names ignore case, and a default namespace. The children of `<stable>` are the source's names."""
    for element in root.iter(etree.Element):
        tag, parent = str(element.tag).rpartition("}")[2], element.getparent()
        if parent is None or parent.tag != "stable":
            tag = "ETL" if tag.lower() == "etl" else tag.lower()
            known = vocabulary.ATTRIBUTES.get(tag, ())
            if any(
                name not in known and name.lower() in known and name.lower() not in element.attrib
                for name in element.attrib
            ):
                attributes = element.items()
                element.attrib.clear()
                for name, value in attributes:
                    element.set(
                        name.lower() if name.lower() in known and name.lower() not in element.attrib else name, value
                    )
        if ":" not in tag:
            element.tag = tag
