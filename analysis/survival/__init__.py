"""What is read from a fit whose likelihood compares the rows of risk sets."""
