"""Running a trained model over clips, and scoring it."""
