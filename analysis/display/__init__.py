"""What the printed summaries of both methods are made of."""
