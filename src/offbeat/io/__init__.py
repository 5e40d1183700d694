"""Tables in and out: files and in-memory objects become Polars frames, and back."""
