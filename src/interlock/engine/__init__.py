"""What runs programs: workers, attempts, effects, waits, commands and recovery."""
