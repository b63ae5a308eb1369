"""Cases of a recurrence that is given as one step. Nothing here needs the step itself, or torch."""
