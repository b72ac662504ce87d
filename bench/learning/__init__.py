"""The default preset against its targets and its peers."""
