"""Files and folders, each format as a `Dataset`."""
