"""What the bridges to agent frameworks share."""
