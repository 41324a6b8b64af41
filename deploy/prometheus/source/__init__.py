"""The one source of the plain rules and of the Helm chart's."""
