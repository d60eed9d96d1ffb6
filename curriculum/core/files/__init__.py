"""Reading and writing files: snapshots, scenes, task lists, demonstrations and named code."""
