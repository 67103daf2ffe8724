"""The dashboard's server, its command line and its Python client."""
