"""A run of many cases, its verdict, and the words and pictures for it."""
