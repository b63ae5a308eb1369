"""Code compiled for the GPU, and with one thread for the host. The simulator runs it as it is."""
