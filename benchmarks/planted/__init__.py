"""Planted faults: a NumPy RNN with taps (`model`), and wrong things to do at them (`catalogue`)."""
