"""The public calls: one picture or table, tiles and folders."""
