"""What tasks are built from: the task protocol, rewards, endings, starts and randomisation."""
