"""Plain data that crosses a border between packages or processes."""
