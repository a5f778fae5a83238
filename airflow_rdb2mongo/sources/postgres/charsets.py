"""The characters of a database's encoding that have no Unicode form. The server refuses to send a result with one."""

from airflow_rdb2mongo.sources.postgres.connection import Connection
from airflow_rdb2mongo.sources.source import SqlError

_ALL_HAVE_ONE = ("UTF8", "SQL_ASCII", "LATIN1")
_PAIRS = "SELECT a * 256 + b FROM generate_series(161, 254) a, generate_series(161, 254) b"
_JAPANESE = (
    f"{_PAIRS} UNION SELECT x'8e00'::int + generate_series(161, 223) "
    f"UNION SELECT x'8f0000'::int + pair FROM ({_PAIRS}) AS pairs (pair)"
)
# Each character's bytes, as a number. A server's other encodings have one byte a character.
_CHARACTERS = {
    "EUC_CN": _PAIRS,
    "EUC_KR": _PAIRS,
    "EUC_JP": _JAPANESE,
    "EUC_JIS_2004": _JAPANESE,
    "EUC_TW": f"{_PAIRS} UNION SELECT x'8e000000'::bigint + plane * 65536 + pair "
    f"FROM generate_series(161, 167) plane, ({_PAIRS}) AS pairs (pair)",
}
_BYTES = "SELECT generate_series(128, 255)"
# No function tells whether a conversion would succeed, so each is tried.
_TRIAL = """DO $$ DECLARE code bigint; good bigint[]; BEGIN
    FOR code IN CHARACTERS ORDER BY 1 LOOP BEGIN
        PERFORM convert(decode(to_hex(code), 'hex'), getdatabaseencoding(), 'UTF8');
        good := array_append(good, code);
    EXCEPTION WHEN untranslatable_character OR character_not_in_repertoire THEN NULL;
    END; END LOOP;
    PERFORM set_config('rdb2mongo.characters', array_to_string(good, ' '), true);
END $$"""
_found: dict[tuple[str, str], str | None] = {}


def unconvertible(connection: Connection) -> str | None:
    """SQL for a regular expression that finds such a character; None where there is none."""
    if connection.encoding in _ALL_HAVE_ONE:
        return None
    server = connection.address, connection.encoding
    if server not in _found:
        try:
            _found[server] = _pattern(_convertible(connection))
        except SqlError:  # Without PL/pgSQL, such a character ends the read with the server's own error.
            return None
    return _found[server]


def _convertible(connection: Connection) -> list[int]:
    with connection.transaction():
        connection.raw_rows(_TRIAL.replace("CHARACTERS", _CHARACTERS.get(connection.encoding, _BYTES)))
        [[listed]] = connection.raw_rows("SELECT current_setting('rdb2mongo.characters')")
    return [int(code) for code in (listed or b"").split()]


def _pattern(codes: list[int]) -> str | None:
    if codes == list(range(128, 256)):
        return None
    runs = [[1, 127]]
    for code in codes:
        if code == runs[-1][1] + 1:
            runs[-1][1] = code
        else:
            runs.append([code, code])
    return "E'[^" + "".join(f"{_escaped(first)}-{_escaped(last)}" for first, last in runs) + "]'"


def _escaped(code: int) -> str:
    return "".join(f"\\x{byte:02x}" for byte in code.to_bytes(4).lstrip(b"\0"))
