"""What dnr serves over HTTP."""
