"""How close the rows are to each other: by their places, or by a matrix of relatedness."""
