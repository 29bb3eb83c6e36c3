"""Neural models: news encoders, scorers, and the layers, batches and trainer that they share."""
