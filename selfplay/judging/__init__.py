"""Who is strongest, how sure that is, and where the strongest is weak."""
