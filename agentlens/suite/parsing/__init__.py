"""Reading the files that users write, with every problem reported at its line."""
