"""Records real providers' replies, and replays them by prompt."""
