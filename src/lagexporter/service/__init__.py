"""Joins the reader to the rules: owns the poll loop, the waits and the history."""
