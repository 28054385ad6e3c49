"""The store: schema, named SQL, and one transaction per change."""
