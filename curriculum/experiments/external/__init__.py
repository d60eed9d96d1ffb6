"""A curriculum in someone else's trainer."""
