"""What the plots of both methods share."""
