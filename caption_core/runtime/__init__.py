"""The process around a computation: devices, signals and the compilation cache."""
