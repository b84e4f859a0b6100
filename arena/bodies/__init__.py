"""The built-in humanoid and users' robots, and their kinematics."""
