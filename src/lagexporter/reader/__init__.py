"""What is read from Kafka, and in which order. Child process only."""
