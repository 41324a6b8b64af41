"""All Kafka I/O. Every client call runs in a supervised child process."""
