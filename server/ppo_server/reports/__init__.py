"""A comparison as one file to send: a self-contained HTML page, or its table as CSV."""
