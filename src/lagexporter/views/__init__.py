"""A snapshot as exposition text, a table, JSON or HTML."""
