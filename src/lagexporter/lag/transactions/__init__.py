"""What lies between a commit that stands still and the log end: records, only markers, or an open transaction."""
