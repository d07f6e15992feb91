"""Provider protocols, their interception and server. Private: use the fixtures."""
