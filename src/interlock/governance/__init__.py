"""What may run, and who must be asked first."""
