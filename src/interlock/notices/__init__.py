"""The outbox: notices of waits, and replies into chats, sent with retries."""
