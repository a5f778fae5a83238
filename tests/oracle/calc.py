"""`calc` on one row, for the part of SQL that Python's own parser reads."""

import ast
import math
from decimal import ROUND_HALF_UP, Context, Decimal, localcontext

from bson import Int64


def evaluate(text, columns):
    with localcontext(Context(prec=500)):
        _, value = Walk(text, columns).visit(ast.parse(text, mode="eval").body)
        if isinstance(value, ArithmeticError):
            raise value
        if isinstance(value, int) and not -(2**63) <= value < 2**63:
            raise OverflowError
        return Int64(value) if isinstance(value, int) else value + 0 if value == 0 else value


class Walk:
    """Each node gives (a sample of its type, its value). A failure is a value, as a branch not taken may hold one."""

    def __init__(self, text, columns):
        self.text, self.columns = text, columns

    def visit(self, node):
        if isinstance(node, ast.Name):
            return self.columns[f"type of {node.id}"], self.columns[node.id]
        if isinstance(node, ast.Constant):
            value = node.value if isinstance(node.value, int) else Decimal(ast.get_source_segment(self.text, node))
            return value, value
        if isinstance(node, ast.UnaryOp):
            return self.strict(lambda a: -a, self.visit(node.operand))
        if isinstance(node, ast.Compare):
            return self.strict(lambda a, b: a > b, self.visit(node.left), self.visit(node.comparators[0]))
        if isinstance(node, ast.BinOp):
            return self.strict(OPERATORS[type(node.op)], self.visit(node.left), self.visit(node.right))
        return self.call(node.func.id, node.args)

    def call(self, name, nodes):
        if name == "ROUND":
            step, inner = Decimal(1).scaleb(-nodes[1].value), nodes[0]
            sides = [self.visit(inner.left), self.visit(inner.right)]
            exact = OPERATORS[ast.Mult] if isinstance(inner.op, ast.Mult) else lambda a, b: Decimal(a) / b
            return self.strict(lambda a, b: Decimal(exact(a, b)).quantize(step, ROUND_HALF_UP), *sides)
        arguments = [self.visit(node) for node in nodes]
        if name in ("FLOOR", "ABS"):
            return self.strict(math.floor if name == "FLOOR" else abs, *arguments)
        *test, first, second = arguments
        if test and isinstance(test[0][1], ArithmeticError):
            return first[0] + second[0], test[0][1]
        chosen = first if (test[0][1] if test else first[1] is not None) else second
        # Both branches take one type, and so the larger scale.
        widen = [0 * (value if isinstance(value, int | Decimal) else sample) for sample, value in (first, second)]
        return first[0] + second[0], chosen[1] + sum(widen) if isinstance(chosen[1], int | Decimal) else chosen[1]

    def strict(self, function, *arguments):
        sample = function(*(abs(sample) + 1 for sample, _ in arguments))
        values = [value for _, value in arguments]
        if failures := [value for value in values if isinstance(value, ArithmeticError)]:
            return sample, failures[0]
        try:
            return sample, None if None in values else function(*values)
        except ArithmeticError as error:
            return sample, error


def divide(a, b):
    quotient = Context(prec=34).divide(Decimal(a), Decimal(b))
    exponent = quotient.as_tuple().exponent
    return quotient.quantize(Decimal(1).scaleb(min(max(exponent, -34), 0)))


def remainder(a, b):
    result = Decimal(a) % Decimal(b)
    return int(result) if isinstance(a, int) and isinstance(b, int) else result


OPERATORS = {
    ast.Add: lambda a, b: a + b,
    ast.Sub: lambda a, b: a - b,
    ast.Mult: lambda a, b: a * b,
    ast.Div: divide,
    ast.Mod: remainder,
}
