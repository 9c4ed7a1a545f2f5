"""What stored experiments say."""
