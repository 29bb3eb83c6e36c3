"""The command line. Each command has one short file, and imports slow libraries only when it runs."""
