"""Show results to people: as text for a terminal or a log, and as an HTML page."""
