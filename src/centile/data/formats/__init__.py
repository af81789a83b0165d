"""One reader for each kind of file or folder."""
