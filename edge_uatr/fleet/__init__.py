"""The shore: history, the operator's page, and commands to nodes."""
