"""What the commands do, from a suite to a verdict, without any printing."""
