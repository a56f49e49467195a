"""The process around a computation: devices and signals."""
