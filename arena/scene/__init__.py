"""The MuJoCo model that players share, and the state of the players and the ball in it."""
