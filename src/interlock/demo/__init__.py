"""An agent that is killed during a refund, and refunds once. It uses only Interlock's public API."""
