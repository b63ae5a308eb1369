"""How far off a correct kernel may be."""
