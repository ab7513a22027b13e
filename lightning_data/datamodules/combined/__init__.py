"""Several DataModules side by side."""
