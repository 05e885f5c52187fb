"""Stored versions and their aliases."""
