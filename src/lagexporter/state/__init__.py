"""What outlives the process. Nothing here is loaded until a setting or a request for /api/v1/state asks for it."""
