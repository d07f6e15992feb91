"""Plays the user and the model of a chat application, and checks laws that sound ones keep."""
