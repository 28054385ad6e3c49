"""The store on PostgreSQL. Only a postgresql:// address imports it."""
