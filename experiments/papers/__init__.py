"""The tables and figures of the two papers, each as a list of runs."""
