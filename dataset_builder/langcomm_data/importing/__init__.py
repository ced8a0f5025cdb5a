"""Imports CSV, JSON, JSON Lines and .xlsx tables as datasets."""

from langcomm_data.importing.table import read_table

__all__ = ["read_table"]
