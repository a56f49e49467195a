"""What the compilers make of each step for accelerators that are not there."""
