"""Run folders, checkpoints and the versioned model description."""
