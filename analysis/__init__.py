"""What is read from a posterior: fits, predictions, checks, plots and saved files."""
