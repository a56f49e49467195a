"""Times the steps, beam search and the reward, alone or beside ImageCaptioning.pytorch."""
