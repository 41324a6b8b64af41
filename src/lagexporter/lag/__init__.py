"""Every rule about lag, as pure code with the clock passed in."""
