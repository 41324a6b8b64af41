"""How old the oldest unread record is."""
