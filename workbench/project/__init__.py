"""The user's project, loaded as it stands."""
