"""The public calls: one image or table, tiles and folders."""
