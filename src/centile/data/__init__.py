"""What a table's headers, cells and IDs mean, and the `Dataset` that is made from it."""
