"""The comparisons of the three published studies, on the user's own table."""
