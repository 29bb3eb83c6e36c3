"""Reading any table, however it was saved."""
