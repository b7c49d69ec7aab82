"""Who is in which bag, and what was observed of each."""
