"""What a statement in the binlog means for the mapped tables. Its text is searched, and never quoted: it holds data."""

import re
from collections.abc import Iterable

from airflow_rdb2mongo.sources.changes import Gap

# The server runs what is in /*! ... */.
_PREAMBLE = re.compile(r"(?:\s|/\*M?![0-9]*|/\*.*?\*/|(?:--(?=\s)|#)[^\n]*\n)*+", re.DOTALL)
_HARMLESS = re.compile(
    r"(?:BEGIN|COMMIT|ROLLBACK|SAVEPOINT|RELEASE|XA|OPTIMIZE|FLUSH|GRANT|REVOKE|SET\s+(?:PASSWORD|DEFAULT)"
    r"|DROP\s+(?:TEMPORARY|USER|ROLE|TRIGGER|EVENT|PROCEDURE)|(?:ALTER|RENAME)\s+USER"
    r"|ANALYZE\s+(?:(?:LOCAL|NO_WRITE_TO_BINLOG)\s+)?TABLES?"  # MariaDB's ANALYZE UPDATE does update.
    rf"|CREATE(?!{_PREAMBLE.pattern}(?:OR|UNIQUE|INDEX)\b))\b",
    re.IGNORECASE | re.DOTALL,
)
# From then on, its members can be written to under its name.
_NEW_MERGE_TABLE = re.compile(r"CREATE\s+(?:TEMPORARY\s+)?TABLE\b.*\bUNION\s*=?\s*\((?!\s*SELECT\b)", re.I | re.DOTALL)
_DEFINING = re.compile(
    r"(ALTER|CREATE|DROP|RENAME|REPAIR|TRUNCATE)\b(\s+(?:OR\s+REPLACE\s+)?(?:DATABASE|SCHEMA)\b)?", re.I
)


def gap_of(statement: str, default_database: str, database: str, tables: Iterable[str]) -> Gap | None:
    text = _without_preamble(statement)
    is_harmless = _HARMLESS.match(text) and not _NEW_MERGE_TABLE.match(text)
    if is_harmless or not (default_database.lower() == database.lower() or _names(text, database)):
        return None
    defining = _DEFINING.match(text)
    if not defining:  # A trigger or a function may have changed any table.
        return Gap("a change was logged as a statement, not as rows (set binlog_format=ROW)")
    verb = defining[1].upper()
    if defining[2]:
        return Gap(f'the source ran {verb} DATABASE on "{database}"') if verb != "ALTER" else None
    # A name beyond ASCII is in the client's character set here, so it may not be found.
    named = frozenset(name for name in tables if _names(text, name) or (not name.isascii() and "\\x" in text))
    return Gap(f'the source ran {verb} on "{min(named)}"', named) if named else None


def is_about_a_database(statement: str) -> bool:
    """Then it changes no table of any other."""
    defining = _DEFINING.match(_without_preamble(statement))
    return bool(defining and defining[2])


def _without_preamble(statement: str) -> str:
    preamble = _PREAMBLE.match(statement)
    return statement[preamble.end() if preamble else 0 :]


def _names(text: str, name: str) -> bool:
    spelled = "".join(f"{character}+" if character in '`"' else re.escape(character) for character in name)
    return bool(re.search(rf"(?<![\w$]){spelled}(?![\w$])", text, re.IGNORECASE))
