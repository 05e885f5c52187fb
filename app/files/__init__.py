"""Uploaded files that are not tables: fonts, word lists, photos and labelled images."""
