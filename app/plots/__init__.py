"""Numbers to figures. Importing any module here loads matplotlib."""
