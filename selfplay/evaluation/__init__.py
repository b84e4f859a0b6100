"""Playing frozen policies: episodes, replays, videos, tournaments and ratings."""
