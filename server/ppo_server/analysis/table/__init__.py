"""The runs table: a row for each run, its columns, its filter, and groups over seeds."""
