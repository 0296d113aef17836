"""Times training and prediction, each measurement in a process of its own."""
