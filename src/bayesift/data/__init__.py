"""Tables, formulas and curves, into checked arrays. Nothing here knows any statistics."""
