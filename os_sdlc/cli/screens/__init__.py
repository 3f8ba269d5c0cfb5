"""Replies, laid out for a terminal."""
