"""Soccer: the match, the drill `strike` that teaches its skills, and the rewards for shooting that they share."""
