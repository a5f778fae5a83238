"""`calc`: an SQL expression, parsed by sqlglot and worked out column by column. It is never run as code."""
