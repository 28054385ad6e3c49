"""What conversations have on this machine, outside the store: folders, workspaces and supervised processes."""
