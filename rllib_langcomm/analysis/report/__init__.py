"""The HTML report, which compares runs and shows their messages, in one self-contained file."""
