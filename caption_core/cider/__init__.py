"""CIDEr-D on the device: the reward, and the score of any set of captions."""
