"""The reward on the device, and the published metrics on the host."""
