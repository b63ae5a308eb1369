"""The reference of a recurrence that is given as one step in torch."""
