"""What dnr keeps on disk: artifacts, single output files and the cache."""
