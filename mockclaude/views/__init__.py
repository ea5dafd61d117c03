"""Conversations shown to a person: in a terminal, as a page, or as a scenario to edit."""
