"""The dashboard's page: static files, served as they are."""
