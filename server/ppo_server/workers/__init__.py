"""Worker processes: what runs inside them, and the server's handles on them."""
