"""What concerns a person's data: a user's other chats, forgetting, secrets, and export and import."""
