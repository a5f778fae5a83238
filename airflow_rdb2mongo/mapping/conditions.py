"""Take the short form's `<where>` apart at its top-level ANDs. Each part keeps the author's own text."""

import itertools
from dataclasses import dataclass

import sqlglot
from sqlglot import TokenType, exp
from sqlglot.errors import SqlglotError

_OPENS = (TokenType.L_PAREN, TokenType.CASE)
_CLOSES = (TokenType.R_PAREN, TokenType.END)


@dataclass(frozen=True)
class Condition:
    text: str
    columns: tuple[tuple[str, str], ...]
    is_equality: bool
    dialect: str

    def spelled_with(self, tables: list[str]) -> str:
        """The text with each table named as its `<stable>` names it, for servers to which case matters."""
        text, tokens = self.text, sqlglot.tokenize(self.text, read=self.dialect)
        for token, following in reversed(list(itertools.pairwise(tokens))):
            for table in tables:
                if (
                    following.token_type == TokenType.DOT
                    and token.text.lower() == table.lower()
                    and token.text not in tables
                ):
                    text = text[: token.start] + quoted(table, self.dialect) + text[token.end + 1 :]
        return text


def quoted(name: str, dialect: str) -> str:
    return exp.to_identifier(name, quoted=True).sql(dialect)


def split_conditions(text: str, dialect: str) -> list[Condition]:
    try:
        return _split(text, dialect)
    except (SqlglotError, RecursionError) as error:
        raise ValueError(str(error).splitlines()[0]) from None


def _split(text: str, dialect: str) -> list[Condition]:
    tree = sqlglot.parse_one(text, read=dialect)
    tokens = sqlglot.tokenize(text, read=dialect)
    if isinstance(tree, exp.Paren) and isinstance(tree.unnest(), exp.And | exp.EQ):
        return _split(text[tokens[1].start : tokens[-2].end + 1], dialect)
    if not isinstance(tree, exp.And):
        own = [column for column in tree.find_all(exp.Column) if not column.find_ancestor(exp.Select)]
        is_equality = isinstance(tree, exp.EQ) and all(isinstance(side, exp.Column) for side in (tree.left, tree.right))
        return [Condition(text.strip(), tuple((column.table, column.name) for column in own), is_equality, dialect)]
    parts, start, depth, in_between = [], 0, 0, False
    for token in tokens:
        depth += (token.token_type in _OPENS) - (token.token_type in _CLOSES)
        if depth == 0 and token.token_type == TokenType.BETWEEN:
            in_between = True
        elif depth == 0 and token.text.upper() in ("AND", "&&") and token.token_type in (TokenType.AND, TokenType.DAMP):
            if not in_between:
                parts.append(text[start : token.start])
                start = token.end + 1
            in_between = False
    if not parts:
        raise ValueError("put each condition that is joined by AND in parentheses")
    return [condition for part in (*parts, text[start:]) for condition in _split(part, dialect)]
