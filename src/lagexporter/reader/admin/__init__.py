"""The confluent-kafka calls. Child process only."""
