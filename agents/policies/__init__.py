"""Things that act: trained policies, stacks of them, and scripted players."""
