"""The command line. Only the chosen command is imported, so that help appears at once."""
