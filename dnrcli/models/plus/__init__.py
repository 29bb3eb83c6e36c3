"""dnr-plus: sentence vectors, a projection learnt from histories, live click statistics, and a small blend."""
