"""From a run folder to one HTML file that works offline."""
