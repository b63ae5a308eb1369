"""Cases, their data, and grids of them."""
