"""What is wrong: where, why, on how small a case, and in which cases alike."""
