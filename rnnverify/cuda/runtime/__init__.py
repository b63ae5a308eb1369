"""What kernels run on: the driver, the compiler, memory, queues, and the callers' array libraries."""
