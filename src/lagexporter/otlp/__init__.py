"""Pushes what a scrape would show to an OpenTelemetry collector. Loaded only with --otlp.endpoint."""
