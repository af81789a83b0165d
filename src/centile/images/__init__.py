"""Models of every voxel or vertex, fitted and scored a block at a time."""
