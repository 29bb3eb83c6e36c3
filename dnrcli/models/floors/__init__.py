"""Models that learn next to nothing. Any other has to beat them."""
