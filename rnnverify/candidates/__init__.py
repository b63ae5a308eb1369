"""What is under test: the protocol, and adapters for known implementations."""
