"""The reference for the stock cells: the float64 emulator."""
