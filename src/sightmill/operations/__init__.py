"""What a person does to a workspace: create it, upgrade it, prune it, and keep it running unattended."""
