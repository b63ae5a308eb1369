"""What is not about recurrent networks: argument checks, files, memory and the compile cache."""
