"""Boxing. Like a user's own game, it uses only the names that `arena` exports."""
