"""Runs as files for other tools: tables, TensorBoard events, policies and recipes."""
