"""The checkpoint file format, its migrations, and checkpoint discovery."""
