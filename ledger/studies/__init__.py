"""The built-in studies, and the starting point of a user's own."""
