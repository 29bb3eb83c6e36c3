"""Tokens, word vectors and sentence vectors."""
