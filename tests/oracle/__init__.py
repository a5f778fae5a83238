"""The mapping reference, followed naively: row by row, in Python objects, through another driver.

It imports nothing from the product. It knows the full form, and assumes that the mapping is valid.
"""

from tests.oracle.documents import migrate

__all__ = ["migrate"]
