"""What the accounts and the plots of both methods are made of."""
