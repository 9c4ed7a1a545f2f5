"""What `demo` and `init` write."""
