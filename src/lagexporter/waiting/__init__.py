"""What a wait asks for, and whether it is reached."""
