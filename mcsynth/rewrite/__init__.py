"""What is built on synthesis."""
