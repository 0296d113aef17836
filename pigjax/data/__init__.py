"""From lists of clips to batches on the device."""
