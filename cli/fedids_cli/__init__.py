"""The fedids command: arguments, progress and printing."""
