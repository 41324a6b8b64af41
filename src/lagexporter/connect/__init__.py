"""From settings to a connection and its tokens, and from an error to the setting at fault. Main process only."""
