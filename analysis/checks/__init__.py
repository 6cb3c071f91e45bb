"""What the printed fit checks unasked, and the refit that it advises."""
