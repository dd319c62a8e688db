"""Running a model on the CPU as a chip would, and counting its multiplications."""
