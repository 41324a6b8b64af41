"""The child process that talks to Kafka (`child`, `answers`), and its `supervisor` in the main process."""
