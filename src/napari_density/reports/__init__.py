"""The public calls that ask about a method: its plots, its resolution, and how it compares."""
