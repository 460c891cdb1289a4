"""Starting and stopping the servers and the launcher."""
